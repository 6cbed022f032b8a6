import type pg from 'pg';
import { type NoParameters, Statement } from './statement';

/** Process ids are reused, and another server has its own, so a session is named by its start as well. */
const SESSION_ID = `concat(pid, ' ', date_part('epoch', backend_start))`;

export interface Session {
  id: string;
  isOnStandby: boolean;
  isReadOnly: boolean;
}

const DESCRIBE_SESSION = new Statement<NoParameters, Session>(
  'describe-session',
  `SELECT ${SESSION_ID} AS id, pg_is_in_recovery() AS "isOnStandby",
    current_setting('transaction_read_only')::boolean AS "isReadOnly"
  FROM pg_stat_get_activity(pg_backend_pid())`,
);

export async function describeSession(client: pg.ClientBase): Promise<Session | undefined> {
  return (await DESCRIBE_SESSION.rowsOn(client, {}))[0];
}

interface Backend {
  pid: number;
  schema: string | null;
}

const DESCRIBE_BACKEND = new Statement<NoParameters, Backend>(
  'describe-backend',
  'SELECT pg_backend_pid() AS pid, current_schema()::text AS schema',
);

export async function describeBackend(client: pg.ClientBase): Promise<Backend> {
  const [backend] = (await DESCRIBE_BACKEND.rowsOn(client, {})) as [Backend];
  return backend;
}

/** Some poolers share a session only until its client sets something in it. This is a SET that leaves nothing behind. */
export async function markSessionAsChanged(client: pg.ClientBase): Promise<void> {
  await client.query('SET jit TO DEFAULT');
}

const SET_SEARCH_PATH = new Statement<{ schema: string }, { path: string }>(
  'set-search-path',
  `SELECT set_config('search_path', @schema, false) AS path`,
);

export async function setSearchPath(client: pg.ClientBase, schema: string): Promise<void> {
  await SET_SEARCH_PATH.rowsOn(client, { schema });
}

const FIND_WORKING_SESSIONS = new Statement<NoParameters, { id: string }>(
  'find-working-sessions',
  `SELECT ${SESSION_ID} AS id FROM pg_stat_get_activity(NULL) WHERE wait_event_type IS DISTINCT FROM 'Client'`,
);

/** The sessions that are not waiting for their client. */
export async function findWorkingSessions(client: pg.ClientBase): Promise<Set<string>> {
  return new Set((await FIND_WORKING_SESSIONS.rowsOn(client, {})).map(({ id }) => id));
}

const END_SESSIONS = new Statement<{ ids: string[] }, { wasEnded: boolean }>(
  'end-sessions',
  `SELECT pg_terminate_backend(pid) AS "wasEnded" FROM pg_stat_get_activity(NULL) WHERE ${SESSION_ID} = ANY(@ids::text[])`,
);

export async function endSessions(client: pg.ClientBase, ids: string[]): Promise<void> {
  if (ids.length > 0) await END_SESSIONS.rowsOn(client, { ids });
}
