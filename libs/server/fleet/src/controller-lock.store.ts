import { type DatabaseAddress, type NoParameters, Statement } from '@berthage/platform';
import type pg from 'pg';

const CONTROLLER_LOCK = 48_200_001;

export type LockSession = ReturnType<DatabaseAddress['servingPool']>;

/**
 * One connection, which the database closes after `leaseMs` of silence. On connecting it ends any earlier session of the
 * same name, since the database may not have noticed that that one broke. SET takes no parameters, hence the plain text.
 */
export function openLockSession(address: DatabaseAddress, name: string, leaseMs: number): LockSession {
  return address.servingPool(
    1,
    `SET application_name = '${name}'; SET idle_session_timeout = ${leaseMs};
     SELECT pg_terminate_backend(pid, ${leaseMs}) FROM pg_stat_activity
     WHERE application_name = '${name}' AND datname = current_database() AND pid <> pg_backend_pid()`,
  );
}

const TRY_CONTROLLER_LOCK = new Statement<NoParameters, { held: boolean }>(
  'try-controller-lock',
  `SELECT pg_try_advisory_lock(${CONTROLLER_LOCK}::bigint) AS held`,
);

export async function tryControllerLock(session: LockSession): Promise<boolean> {
  const rows = await TRY_CONTROLLER_LOCK.rowsOn(session, {});
  return rows[0]?.held === true;
}

const FIND_CONTROLLER_LOCK = new Statement<NoParameters, { pid: number | null }>(
  'find-controller-lock',
  `SELECT pid FROM pg_locks JOIN pg_database ON pg_database.oid = database
  WHERE datname = current_database() AND locktype = 'advisory' AND objid = ${CONTROLLER_LOCK} AND granted`,
);

export async function isControllerLockHeld(session: pg.ClientBase): Promise<boolean> {
  return (await FIND_CONTROLLER_LOCK.rowsOn(session, {})).length > 0;
}
