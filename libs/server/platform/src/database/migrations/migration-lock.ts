import { setTimeout as pause } from 'node:timers/promises';
import type pg from 'pg';
import type { Log } from '../../logging/log';
import { StartupError } from '../../settings';

/** The advisory lock that Berthage 0.1.0 and Prisma Migrate take. */
const PRISMA_LOCK = 72_707_369;
/** The advisory lock that is held from the first step to the last. */
const MIGRATION_LOCK = PRISMA_LOCK + 1;

/** Long enough to outlast a large backup, or another server's index build. */
export const MIGRATION_WAIT_LIMIT_MS = 30 * 60_000;
const POLL_MS = 100;
const LOG_EVERY_POLLS = 100;

export interface WaitOptions {
  log?: Pick<Log, 'info' | 'warn'>;
  /** For each lock that is waited for. */
  waitLimitMs?: number;
}

/**
 * Keeps every other migration and restore out until the session ends. That includes the session of a killed server, in
 * which PostgreSQL may still be building an index.
 *
 * It polls, because a statement that waits for a lock holds a snapshot. CREATE INDEX CONCURRENTLY in the session that has
 * the lock would wait for that snapshot, and the two would deadlock.
 */
export async function lockMigrations(
  session: pg.ClientBase,
  { log, waitLimitMs = MIGRATION_WAIT_LIMIT_MS }: WaitOptions = {},
): Promise<void> {
  const deadline = Date.now() + waitLimitMs;
  for (const lock of [MIGRATION_LOCK, PRISMA_LOCK]) {
    for (let polls = 1; !(await tryLock(session, lock)); polls++) {
      if (Date.now() >= deadline)
        throw new StartupError(
          `Another process has been migrating or restoring this database for over ${waitLimitMs / 1000} s. Start again once it has finished.`,
        );
      if (polls % LOG_EVERY_POLLS === 0) log?.info('Waiting for another process to migrate or restore the database');
      await pause(POLL_MS);
    }
  }
}

async function tryLock(session: pg.ClientBase, lock: number): Promise<boolean> {
  return (await session.query('SELECT WHERE pg_try_advisory_lock($1)', [lock])).rowCount === 1;
}

/**
 * A 0.1.0 server that starts does not poll, so it must not be kept waiting during a concurrent index build. Letting it in
 * is safe, since its only migration has been applied before any such build.
 */
export async function releasePrismaLock(session: pg.ClientBase): Promise<void> {
  await session.query(
    `SELECT pg_advisory_unlock(objid::bigint) FROM pg_locks WHERE locktype = 'advisory' AND objid = $1 AND pid = pg_backend_pid()`,
    [PRISMA_LOCK],
  );
}
