import { existsSync } from 'node:fs';
import { type Check, failed, ok, warning } from '@berthage/contracts';
import {
  appliedMigrations,
  pendingMigrations,
  readMigrations,
  type Settings,
  StartupError,
  unfinishedMigration,
} from '@berthage/platform';
import type pg from 'pg';
import { MIGRATIONS } from '../open-database';
import { readDatabaseFacts } from './database-facts.store';
import { embeddedFolder, withDatabase } from './host';
import { findMissingKeys, howToAddKeys } from './secret-keys';

const LEAST_VERSION = 15;

export async function checkDatabase(settings: Settings): Promise<Check[]> {
  if (settings.isEmbedded && !existsSync(embeddedFolder(settings)))
    return [ok('database', 'Embedded, and made on the first start')];
  try {
    return await withDatabase(settings, (address) =>
      address.inSession(async (session) => [
        settings.isEmbedded ? ok('database', 'Embedded, for trying Berthage out') : await checkPostgres(session),
        ...(await checkContents(session, settings)),
      ]),
    );
  } catch (error) {
    const fix = settings.isEmbedded
      ? 'Stop the server and run this again. If it still fails, restore a backup into a new data folder.'
      : 'Start PostgreSQL, and check the host, user, password and database in DATABASE_URL.';
    return [failed('database', (error as Error).message, fix)];
  }
}

async function checkPostgres(session: pg.ClientBase): Promise<Check> {
  const { version, encoding, isReadOnly, mayCreate, unsafeSetting } = await readDatabaseFacts(session);
  const what = `PostgreSQL ${version}`;
  if (version < LEAST_VERSION) return failed('database', what, `Upgrade to ${LEAST_VERSION} or later.`);
  if (encoding !== 'UTF8')
    return failed('database', `${what}, in ${encoding}`, "Use a database made with ENCODING 'UTF8'.");
  if (isReadOnly) return failed('database', `${what}, read-only`, 'Point DATABASE_URL at the primary.');
  if (!mayCreate)
    return failed('database', `${what}, where this user may not create tables`, 'Make the user own the database.');
  if (unsafeSetting === null) return ok('database', what);
  return warning(
    'database',
    `${what}, with ${unsafeSetting} off: a crash can lose acknowledged runs`,
    `Turn ${unsafeSetting} on.`,
  );
}

async function checkContents(session: pg.ClientBase, settings: Settings): Promise<Check[]> {
  const known = readMigrations(MIGRATIONS);
  let pending: number;
  try {
    pending = pendingMigrations(known, await appliedMigrations(session)).length;
  } catch (error) {
    if (!(error instanceof StartupError)) throw error;
    return [failed('migrations', error.message, 'No server of this version can start until that is done.')];
  }
  if (pending === known.length) return [ok('migrations', 'The database is new, and the first start fills it')];

  const missingKeyIds = await findMissingKeys(session, settings);
  return [
    await checkPending(session, pending),
    missingKeyIds.length === 0
      ? ok('secret_key', 'Every stored secret can be opened')
      : failed(
          'secret_key',
          `Secrets are encrypted under ${missingKeyIds.join(' and ')}, which is not here`,
          howToAddKeys(settings),
        ),
  ];
}

async function checkPending(session: pg.ClientBase, pending: number): Promise<Check> {
  if (pending === 0) return ok('migrations', 'All are applied');
  const unfinished = await unfinishedMigration(session);
  if (unfinished !== undefined)
    return warning(
      'migrations',
      `${unfinished.name} has not finished`,
      'If no server is applying it, run "berthage server".',
    );
  return warning(
    'migrations',
    `The next start applies ${pending}`,
    'Run "berthage backup" first: there is no other way back.',
  );
}
