import { existsSync } from 'node:fs';
import { type Check, failed, ok, warning } from '@berthage/contracts';
import { isControllerLockHeld } from '@berthage/fleet';
import {
  appliedMigrations,
  Connector,
  countSessionsOnOffer,
  holderOfFolder,
  pendingMigrations,
  readDatabaseUrl,
  readMigrations,
  type Settings,
  StartupError,
  unfinishedMigration,
} from '@berthage/platform';
import type pg from 'pg';
import { connectPostgres, DatabaseUnusable } from '../connect-postgres';
import { embeddedFolder, withDatabase } from '../maintenance/host';
import { findMissingKeys, howToAddKeys } from '../maintenance/secret-keys';
import { MIGRATIONS } from '../open-database';
import { checkPostgres, howToFit } from './check-postgres';

export function checkDatabase(settings: Settings): Promise<Check[]> {
  return settings.databaseUrl === undefined ? checkEmbedded(settings) : checkServer(settings.databaseUrl, settings);
}

async function checkEmbedded(settings: Settings): Promise<Check[]> {
  if (!existsSync(embeddedFolder(settings))) return [ok('database', 'Embedded, and made on the first start')];
  try {
    const contents = await withDatabase(settings, (address) =>
      address.inSession((session) => checkContents(session, settings)),
    );
    return [ok('database', 'Embedded, for trying Berthage out'), ...contents];
  } catch (error) {
    const fix = 'Stop the server and run this again. If it still fails, restore a backup into a new data folder.';
    return [failed('database', (error as Error).message, fix)];
  }
}

async function checkServer(url: string, settings: Settings): Promise<Check[]> {
  try {
    const { address, route } = await connectPostgres(url, settings);
    return await address.inSession(async (session) => {
      const findings = await checkPostgres(session, route, settings);
      // The tables in such a schema are not Berthage's, or cannot be read.
      if (findings.some(({ name, stopsBoot }) => name === 'schema' && stopsBoot)) return findings;
      const hasController = await isControllerLockHeld(session);
      return [
        ...findings,
        ...(route.pooler === 'none' ? [] : [await checkPool(url, settings, hasController)]),
        ...(await checkContents(session, settings)),
        ...(hasController ? checkRivalController(settings) : []),
      ];
    });
  } catch (error) {
    const { detail, fix } = error instanceof DatabaseUnusable ? error : DatabaseUnusable.of(error as Error);
    return [failed('database', detail, fix)];
  }
}

/** A pooler tells its size only to its administrators, so this fills the pool. That would stall a server that is running. */
async function checkPool(url: string, { databaseConnections: needed }: Settings, isInUse: boolean): Promise<Check> {
  if (isInUse)
    return warning(
      'pooler',
      'The size of its pool was not measured, since a server is using it',
      `Make sure that it holds ${needed} sessions for each server process.`,
    );
  // The session of the other checks is still open.
  const size = 1 + (await countSessionsOnOffer(new Connector(readDatabaseUrl(url)), needed - 1));
  if (size === needed) return ok('pooler', `Its pool holds the ${needed} sessions that one server process needs`);
  const detail = `Each server process opens up to ${needed} connections, and the pooler served ${size} at once`;
  return failed('pooler', detail, howToFit(size, 'its pool_size'));
}

/** With containers a second controller stands by. With processes it cannot, and is refused at boot. */
function checkRivalController({ runtime, server }: Settings): Check[] {
  if (runtime !== 'process' || server.role === 'api' || holderOfFolder(server.dataDir) !== undefined) return [];
  return [
    failed(
      'controller',
      `A controller with another data folder than ${server.dataDir} is active on this database`,
      'Pass its --data-dir to check that server, or --role api to check for a further API process.',
    ),
  ];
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
