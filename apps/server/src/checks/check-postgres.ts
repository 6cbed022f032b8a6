import { type Check, failed, ok, warning } from '@berthage/contracts';
import { type DatabaseRoute, LEAST_CONNECTIONS, type Settings } from '@berthage/platform';
import type pg from 'pg';
import { checkSchema } from './check-schema';
import { type ConnectionFacts, readConnectionFacts, readServerFacts, type ServerFacts } from './database-facts.store';
import { fatal, type Finding } from './finding';

const LEAST_VERSION = 15;

/** Whether a server can work on this PostgreSQL, as this role. */
export async function checkPostgres(
  session: pg.ClientBase,
  route: DatabaseRoute,
  settings: Settings,
): Promise<Finding[]> {
  return [
    judgeServer(await readServerFacts(session), route),
    await checkSchema(session, settings),
    judgeConnections(await readConnectionFacts(session), settings.databaseConnections),
  ];
}

function judgeServer(facts: ServerFacts, { isEncrypted, pooler }: DatabaseRoute): Finding {
  const { version, encoding, isStandby, isReadOnly, unsafeSetting } = facts;
  const what = `PostgreSQL ${version}`;
  if (isStandby)
    return fatal(
      'database',
      `${what} at DATABASE_URL is a standby, which takes no writes`,
      'Point DATABASE_URL at the primary, or list both: postgres://USER@ONE,OTHER/DATABASE?target_session_attrs=primary',
    );
  if (isReadOnly)
    return fatal(
      'database',
      `${what} at DATABASE_URL is read-only for this role`,
      'Turn default_transaction_read_only off. Some hosted services turn it on when the disk is nearly full.',
    );
  if (version < LEAST_VERSION) return failed('database', `${what} is too old`, `Upgrade to ${LEAST_VERSION} or later.`);
  if (encoding !== 'UTF8')
    return failed('database', `${what}, in ${encoding}, cannot store all text`, "Use a database with ENCODING 'UTF8'.");
  if (unsafeSetting !== null) {
    const detail = `${what}, with ${unsafeSetting} off: a crash can lose acknowledged runs`;
    return warning('database', detail, `Turn ${unsafeSetting} on.`);
  }
  const through = pooler === 'none' ? '' : ', through a pooler in session mode';
  return ok('database', `${what}, ${isEncrypted ? 'with' : 'without'} TLS${through}`);
}

function judgeConnections(
  { serverLimit, roleLimit, databaseLimit, usedByOthers }: ConnectionFacts,
  needed: number,
): Check {
  const limit = Math.min(serverLimit, roleLimit ?? Infinity, databaseLimit ?? Infinity);
  const owner = limit === roleLimit ? 'role' : 'database';
  const source = limit === serverLimit ? 'max_connections' : `the ${owner}'s CONNECTION LIMIT`;
  const each = `Each server process opens up to ${needed} connections`;
  if (limit < needed) return failed('connections', `${each}, and ${source} allows ${limit}`, howToFit(limit, source));
  const free = Math.min(limit, serverLimit - usedByOthers);
  if (free < needed) {
    const detail = `${each}, and other clients leave ${Math.max(0, free)} of ${serverLimit}`;
    return warning('connections', detail, howToFit(free, 'max_connections'));
  }
  return ok('connections', `${each}, and there is room for ${Math.floor(free / needed)} of those processes`);
}

export function howToFit(room: number, limitName: string): string {
  return room < LEAST_CONNECTIONS
    ? `Raise ${limitName}. BERTHAGE_DATABASE_CONNECTIONS can be as low as ${LEAST_CONNECTIONS}.`
    : `Raise ${limitName}, or for a single process set BERTHAGE_DATABASE_CONNECTIONS=${room}`;
}
