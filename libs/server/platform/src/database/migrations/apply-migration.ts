import { randomUUID } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';
import pg from 'pg';
import { StartupError } from '../../settings';
import { type MigrationProgress, recordProgressSql } from './history.store';
import type { Migration, MigrationStep } from './migration-files';
import { MIGRATION_WAIT_LIMIT_MS, releasePrismaLock, type WaitOptions } from './migration-lock';
import { findIndex, oldestTransaction, tablesNamedIn } from './pg-catalog.store';

/** While a step waits for a table, every later query of that table waits behind it. This bounds that stall. */
const LOCK_TIMEOUT_MS = 200;
/** The pause between tries doubles up to this, so that a long wait costs runs only a few percent of their time. */
const LONGEST_PAUSE_MS = 5000;
/** PostgreSQL cancels an autovacuum that has kept a lock waiting for `deadlock_timeout`, which is 1 s by default. */
const AUTOVACUUM_TIMEOUT_MS = 3000;
const LOCK_NOT_AVAILABLE = '55P03';
const DEADLOCK_DETECTED = '40P01';

export interface ApplyOptions extends WaitOptions {
  /** Where an earlier try stopped. */
  from?: MigrationProgress;
  /** SQL that commits together with each step. */
  withEachStep?: string;
}

/** Applies what is left of a migration. The caller holds `lockMigrations`, and has no transaction open. */
export async function applyMigration(
  session: pg.ClientBase,
  migration: Migration,
  options: ApplyOptions = {},
): Promise<void> {
  const { log, waitLimitMs = MIGRATION_WAIT_LIMIT_MS, withEachStep = '' } = options;
  const recordSql = (progress: MigrationProgress): string =>
    `${recordProgressSql(migration, progress)}; ${withEachStep}`;
  let progress = options.from ?? { id: randomUUID(), stepsDone: 0, lastKey: null };

  for (const step of migration.steps.slice(progress.stepsDone)) {
    const number = progress.stepsDone + 1;
    const fields = { migration: migration.name, step: number, steps: migration.steps.length };
    log?.info('Migrating the database', fields);
    // Only a step that works in batches goes round more than once.
    while (progress.stepsDone < number) {
      progress = await retryWhileLocked(session, fields, { log, waitLimitMs }, (isRetry) =>
        advance(session, step, { progress, recordSql, isRetry, waitLimitMs }),
      );
    }
  }
}

interface Try {
  progress: MigrationProgress;
  recordSql: (progress: MigrationProgress) => string;
  isRetry: boolean;
  waitLimitMs: number;
}

/** Applies one step or one batch, and records it. A kill at any point leaves something that the same call can finish. */
async function advance(session: pg.ClientBase, step: MigrationStep, thisTry: Try): Promise<MigrationProgress> {
  const { progress, recordSql, isRetry, waitLimitMs } = thisTry;
  const stepDone = { ...progress, stepsDone: progress.stepsDone + 1, lastKey: null };
  const setTimeouts = `SET LOCAL lock_timeout = ${LOCK_TIMEOUT_MS}; SET LOCAL statement_timeout = 0`;

  switch (step.kind) {
    case 'transaction': {
      const first = isRetry ? await displaceAutovacuumSql(session, step.sql) : '';
      // It is one message, so that a server which freezes or loses its network cannot leave a table locked.
      await session.query(`BEGIN; ${first}; ${setTimeouts}; ${step.sql}\n; ${recordSql(stepDone)}; COMMIT`);
      return stepDone;
    }
    case 'batches': {
      await session.query(`BEGIN; ${setTimeouts}`);
      const batch = { text: step.sql, values: [progress.lastKey], rowMode: 'array' };
      const lastKey = (await session.query<[string | number | null]>(batch)).rows[0]?.[0] ?? null;
      const next = lastKey === null ? stepDone : { ...progress, lastKey: String(lastKey) };
      await session.query(`${recordSql(next)}; COMMIT`);
      return next;
    }
    case 'create_index':
    case 'drop_index': {
      // If this is the first step, the history must show the migration as begun before the schema changes.
      await session.query(recordSql(progress));
      await releasePrismaLock(session);
      // These statements wait for older transactions, but no read or write waits behind them, so they can wait long.
      await session.query(`SET lock_timeout = ${waitLimitMs}; SET statement_timeout = 0`);
      await changeIndex(session, step);
      await session.query(`RESET lock_timeout; RESET statement_timeout; ${recordSql(stepDone)}`);
      return stepDone;
    }
  }
}

/** An earlier try may have done all of this without recording it, or have left an invalid index. */
async function changeIndex(session: pg.ClientBase, step: MigrationStep & { index: string }): Promise<void> {
  const existing = await findIndex(session, step.index);
  if (step.kind === 'create_index' && existing?.isValid) return;
  if (existing !== undefined) await session.query(`DROP INDEX CONCURRENTLY ${step.index}`);
  if (step.kind === 'create_index') await session.query(step.sql);
}

/**
 * An autovacuum can hold a large table for hours, and would never notice a step that gives up after 200 ms. This lock
 * conflicts with a vacuum but with no read or write, so the step can wait for it until the autovacuum gives way.
 */
async function displaceAutovacuumSql(session: pg.ClientBase, stepSql: string): Promise<string> {
  const locks = (await tablesNamedIn(session, stepSql)).map((table) => `LOCK ${table} IN SHARE UPDATE EXCLUSIVE MODE`);
  return [`SET LOCAL lock_timeout = ${AUTOVACUUM_TIMEOUT_MS}`, ...locks].join('; ');
}

async function retryWhileLocked<Result>(
  session: pg.ClientBase,
  fields: { migration: string; step: number; steps: number },
  { log, waitLimitMs }: WaitOptions & { waitLimitMs: number },
  work: (isRetry: boolean) => Promise<Result>,
): Promise<Result> {
  const subject = `Step ${fields.step} of ${fields.steps} of the migration ${fields.migration}`;
  const deadline = Date.now() + waitLimitMs;
  for (let tries = 1; ; tries++) {
    try {
      return await work(tries > 1);
    } catch (error) {
      if (!(error instanceof pg.DatabaseError)) throw error;
      if (error.code !== LOCK_NOT_AVAILABLE && error.code !== DEADLOCK_DETECTED)
        throw new StartupError(`${subject} failed: ${error.message}`, { cause: error });
    }
    await session.query('ROLLBACK');
    const oldest = await oldestTransaction(session);
    if (Date.now() >= deadline) {
      const suspect = oldest ? ` PostgreSQL's process ${oldest.pid} has had one open for ${oldest.seconds} s.` : '';
      throw new StartupError(
        `${subject} did not get its lock within ${waitLimitMs / 1000} s. A long transaction, such as a backup, is in its way.${suspect} Start again once that has ended, and the migration goes on from this step.`,
      );
    }
    log?.warn('A migration is waiting for a lock, and will try again', { ...fields, oldestTransaction: oldest });
    await pause(Math.min(LOCK_TIMEOUT_MS * 2 ** (tries - 1), LONGEST_PAUSE_MS));
  }
}
