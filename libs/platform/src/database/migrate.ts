import { createHash, randomUUID } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { StartupError } from '../settings';
import type { DatabaseAddress } from './connection';

const MIGRATION_LOCK = 72_707_369; // The one that Prisma Migrate takes.

// Prisma Migrate's own table, so that its tools can read a database that this applier has migrated.
const CREATE_HISTORY = `CREATE TABLE IF NOT EXISTS _prisma_migrations (
  id varchar(36) PRIMARY KEY, checksum varchar(64) NOT NULL, finished_at timestamptz, migration_name varchar(255) NOT NULL,
  logs text, rolled_back_at timestamptz, started_at timestamptz NOT NULL DEFAULT now(),
  applied_steps_count integer NOT NULL DEFAULT 0)`;

/** Applies the migrations that the database lacks, all or none. Prisma's own applier needs a downloaded engine. */
export async function migrate(address: DatabaseAddress, folder: string): Promise<void> {
  const names = readdirSync(folder)
    .filter((name) => /^\d/.test(name))
    .sort();
  const pool = address.pool(1);
  try {
    await pool.query('BEGIN');
    await pool.query('SELECT pg_advisory_xact_lock($1)', [MIGRATION_LOCK]);
    await pool.query(CREATE_HISTORY);
    const history = await pool.query<{ name: string; checksum: string }>(
      'SELECT migration_name AS name, checksum FROM _prisma_migrations WHERE finished_at IS NOT NULL',
    );
    const unknown = history.rows.find(({ name }) => !names.includes(name));
    if (unknown)
      throw new StartupError(`The database was migrated by a newer Berthage (${unknown.name}). Upgrade this server.`);

    for (const name of names) {
      const sql = readFileSync(join(folder, name, 'migration.sql'), 'utf8').replaceAll('\r\n', '\n');
      const checksum = createHash('sha256').update(sql).digest('hex');
      const applied = history.rows.find((row) => row.name === name);
      if (applied && applied.checksum !== checksum)
        throw new StartupError(`The migration ${name} has changed since it was applied.`);
      if (applied) continue;
      await pool.query(sql);
      await pool.query(
        'INSERT INTO _prisma_migrations (id, checksum, migration_name, finished_at, applied_steps_count) VALUES ($1, $2, $3, now(), 1)',
        [randomUUID(), checksum, name],
      );
    }
    await pool.query('COMMIT');
  } finally {
    await pool.end();
  }
}
