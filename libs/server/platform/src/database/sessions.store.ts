import type pg from 'pg';
import { type NoParameters, Statement } from './statement';

/** Process ids are reused, and another server has its own, so a session is named by its start as well. */
const SESSION_ID = `concat(pid, ' ', date_part('epoch', backend_start))`;

export interface Session {
  id: string;
  isOnStandby: boolean;
}

const DESCRIBE_SESSION = new Statement<NoParameters, Session>(
  'describe-session',
  `SELECT ${SESSION_ID} AS id, pg_is_in_recovery() AS "isOnStandby" FROM pg_stat_get_activity(pg_backend_pid())`,
);

export async function describeSession(client: pg.ClientBase): Promise<Session | undefined> {
  return (await DESCRIBE_SESSION.rowsOn(client, {}))[0];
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
