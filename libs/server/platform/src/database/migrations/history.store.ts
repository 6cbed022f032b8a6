import pg from 'pg';
import { StartupError } from '../../settings';
import type { Migration } from './migration-files';

/** A table that exists only from the start of a restore until its end. */
export const UNFINISHED_RESTORE = '_unfinished_restore';

// Prisma Migrate's own table, so that its tools can read a database that this applier has migrated.
const CREATE_HISTORY = `CREATE TABLE IF NOT EXISTS _prisma_migrations (
  id varchar(36) PRIMARY KEY, checksum varchar(64) NOT NULL, finished_at timestamptz, migration_name varchar(255) NOT NULL,
  logs text, rolled_back_at timestamptz, started_at timestamptz NOT NULL DEFAULT now(),
  applied_steps_count integer NOT NULL DEFAULT 0)`;

export type AppliedMigration = Pick<Migration, 'name' | 'checksum'>;

/** How far a migration has come. */
export interface MigrationProgress {
  /** Of its row in the history. */
  id: string;
  stepsDone: number;
  /** Within a step that works in batches, the key at which the last batch ended. */
  lastKey: string | null;
}

export async function hasTable(session: pg.ClientBase, name: string): Promise<boolean> {
  const found = await session.query('SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = $1', [
    name,
  ]);
  return found.rowCount === 1;
}

/** Those that have finished. Empty for a database that Berthage has never used. */
export async function appliedMigrations(session: pg.ClientBase): Promise<AppliedMigration[]> {
  if (await hasTable(session, UNFINISHED_RESTORE))
    throw new StartupError('A restore into this database did not finish. Run "berthage restore" again.');
  if (!(await hasTable(session, '_prisma_migrations'))) return [];
  const history = await session.query<AppliedMigration>(
    'SELECT migration_name AS name, checksum FROM _prisma_migrations WHERE finished_at IS NOT NULL ORDER BY 1',
  );
  return history.rows;
}

/** The migration that a server is applying, or that one was applying when it stopped. */
export async function unfinishedMigration(
  session: pg.ClientBase,
): Promise<(AppliedMigration & MigrationProgress) | undefined> {
  if (!(await hasTable(session, '_prisma_migrations'))) return undefined;
  const { rows } = await session.query<AppliedMigration & MigrationProgress>(`
    SELECT id, migration_name AS name, checksum, applied_steps_count AS "stepsDone", logs AS "lastKey"
    FROM _prisma_migrations WHERE finished_at IS NULL AND rolled_back_at IS NULL`);
  return rows[0];
}

/** Text without parameters, so that it can travel to PostgreSQL in the same message as the step that it records. */
export function recordProgressSql({ name, checksum, steps }: Migration, progress: MigrationProgress): string {
  const { id, stepsDone, lastKey } = progress;
  const literal = pg.escapeLiteral;
  return `${CREATE_HISTORY};
    INSERT INTO _prisma_migrations (id, checksum, migration_name, applied_steps_count, logs, finished_at)
    VALUES (${literal(id)}, ${literal(checksum)}, ${literal(name)}, ${stepsDone},
      ${lastKey === null ? 'NULL' : literal(lastKey)}, ${stepsDone === steps.length ? 'now()' : 'NULL'})
    ON CONFLICT (id) DO UPDATE
    SET applied_steps_count = excluded.applied_steps_count, logs = excluded.logs, finished_at = excluded.finished_at`;
}
