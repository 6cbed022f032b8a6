import type pg from 'pg';
import { StartupError } from '../settings';
import type { DatabaseAddress } from './connection';
import { applyMigration } from './migrations/apply-migration';
import { type AppliedMigration, appliedMigrations, unfinishedMigration } from './migrations/history.store';
import { type Migration, readMigrations } from './migrations/migration-files';
import { lockMigrations, type WaitOptions } from './migrations/migration-lock';

// A server that freezes or loses its network must not keep the migration lock, or the rows of a batch, for ever.
const END_IDLE_SESSION = "SET idle_session_timeout = '60s'; SET idle_in_transaction_session_timeout = '15s'";

export interface MigrateOptions extends WaitOptions {
  /** Drops the connection, which is as safe as a kill. */
  signal?: AbortSignal;
}

/**
 * Applies the migrations that the database lacks, step by step, while other servers go on using it. Prisma's own applier
 * needs a downloaded engine, and can neither retry a step nor resume after one.
 */
export function migrate(address: DatabaseAddress, folder: string, options: MigrateOptions = {}): Promise<void> {
  const known = readMigrations(folder);
  return address.inSession(async (session) => {
    const disconnect = (): void => void session.end();
    options.signal?.addEventListener('abort', disconnect);
    try {
      // All clients of the embedded database share one session, which must never end.
      if (!address.isEmbedded) await session.query(END_IDLE_SESSION);
      await lockMigrations(session, options);
      await applyPending(session, known, options);
    } catch (error) {
      if (!options.signal?.aborted) throw error;
      throw new StartupError('Stopped before the database was migrated. The next start goes on from here.');
    } finally {
      options.signal?.removeEventListener('abort', disconnect);
    }
  });
}

async function applyPending(session: pg.ClientBase, known: Migration[], options: WaitOptions): Promise<void> {
  const applied = await appliedMigrations(session);
  const unfinished = await unfinishedMigration(session);
  // A migration that has only begun must be one of this version's too.
  if (unfinished !== undefined) pendingMigrations(known, [unfinished]);
  const pending = pendingMigrations(known, applied);
  // Filling a new database is quick, and nobody needs to hear of it.
  const log = applied.length > 0 ? options.log : undefined;

  for (const migration of pending) {
    const from = migration.name === unfinished?.name ? unfinished : undefined;
    await applyMigration(session, migration, { ...options, log, from });
  }
  if (pending.length > 0) log?.info('Migrated the database');
}

/** What a database or a backup lacks. Throws if it has a migration that this version does not. */
export function pendingMigrations(
  known: readonly Migration[],
  applied: readonly AppliedMigration[],
  what: 'database' | 'backup' = 'database',
): Migration[] {
  for (const { name, checksum } of applied) {
    const own = known.find((migration) => migration.name === name);
    if (own === undefined) {
      const otherwise = what === 'database' ? ', or restore a backup from before the upgrade' : '';
      throw new StartupError(
        `The ${what} is from a newer Berthage: this version lacks its migration ${name}. Nothing was changed. Upgrade Berthage${otherwise}.`,
      );
    }
    if (own.checksum !== checksum)
      throw new StartupError(`The migration ${name} has changed since it was applied to the ${what}.`);
  }
  return known.filter(({ name }) => !applied.some((migration) => migration.name === name));
}
