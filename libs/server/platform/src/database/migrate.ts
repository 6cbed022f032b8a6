import { createHash, randomUUID } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type pg from 'pg';
import { StartupError } from '../settings';
import type { DatabaseAddress } from './connection';

export const MIGRATION_LOCK = 72_707_369; // The one that Prisma Migrate takes.

/** A table that exists only between the start of a restore and its commit. */
export const UNFINISHED_RESTORE = '_unfinished_restore';

// Prisma Migrate's own table, so that its tools can read a database that this applier has migrated.
const CREATE_HISTORY = `CREATE TABLE IF NOT EXISTS _prisma_migrations (
  id varchar(36) PRIMARY KEY, checksum varchar(64) NOT NULL, finished_at timestamptz, migration_name varchar(255) NOT NULL,
  logs text, rolled_back_at timestamptz, started_at timestamptz NOT NULL DEFAULT now(),
  applied_steps_count integer NOT NULL DEFAULT 0)`;

export interface AppliedMigration {
  name: string;
  checksum: string;
}

export interface Migration extends AppliedMigration {
  sql: string;
}

export function readMigrations(folder: string): Migration[] {
  const names = readdirSync(folder).filter((name) => /^\d/.test(name));
  return names.sort().map((name) => {
    const sql = readFileSync(join(folder, name, 'migration.sql'), 'utf8').replaceAll('\r\n', '\n');
    return { name, sql, checksum: createHash('sha256').update(sql).digest('hex') };
  });
}

export async function hasTable(session: pg.ClientBase, name: string): Promise<boolean> {
  const found = await session.query('SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = $1', [
    name,
  ]);
  return found.rowCount === 1;
}

/** Empty for a database that Berthage has never used. */
export async function appliedMigrations(session: pg.ClientBase): Promise<AppliedMigration[]> {
  if (await hasTable(session, UNFINISHED_RESTORE))
    throw new StartupError('A restore into this database did not finish. Run "berthage restore" again.');
  if (!(await hasTable(session, '_prisma_migrations'))) return [];
  const history = await session.query<AppliedMigration>(
    'SELECT migration_name AS name, checksum FROM _prisma_migrations WHERE finished_at IS NOT NULL ORDER BY 1',
  );
  return history.rows;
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

/** Within the caller's transaction. */
export async function applyMigrations(session: pg.ClientBase, migrations: readonly Migration[]): Promise<void> {
  await session.query(CREATE_HISTORY);
  for (const { name, checksum, sql } of migrations) {
    await session.query(sql);
    await session.query(
      'INSERT INTO _prisma_migrations (id, checksum, migration_name, finished_at, applied_steps_count) VALUES ($1, $2, $3, now(), 1)',
      [randomUUID(), checksum, name],
    );
  }
}

/** Applies the migrations that the database lacks, all or none. Prisma's own applier needs a downloaded engine. */
export function migrate(address: DatabaseAddress, folder: string): Promise<void> {
  return address.inSession(async (session) => {
    await session.query('BEGIN');
    await session.query('SELECT pg_advisory_xact_lock($1)', [MIGRATION_LOCK]);
    await applyMigrations(session, pendingMigrations(readMigrations(folder), await appliedMigrations(session)));
    await session.query('COMMIT');
  });
}
