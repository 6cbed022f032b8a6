import type pg from 'pg';
import { appliedMigrations } from '../database/migrate';
import { StartupError } from '../settings';
import type { BackupEntry } from './backup-file';
import { listTables, quote, SET_FOR_COPYING, type Table } from './tables.store';

const BATCH_BYTES = 8 * 1024 * 1024;
const MAX_BATCH_ROWS = 100;

/** Everything in the database as of one moment, a few rows at a time. It blocks nothing but a migration. */
export async function* dumpDatabase(session: pg.ClientBase, version: string): AsyncGenerator<BackupEntry> {
  await session.query(`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; ${SET_FOR_COPYING}`);
  const migrations = await appliedMigrations(session);
  if (migrations.length === 0) throw new StartupError('There is nothing to back up: no server has used this database.');
  const tables = await listTables(session);
  // A table that a migration rewrote in the meantime would look empty to this snapshot.
  await session.query(`LOCK TABLE ${tables.map(({ name }) => quote(name)).join(', ')} IN ACCESS SHARE MODE`);
  yield { kind: 'berthage_backup', version, createdAt: new Date().toISOString(), migrations };

  for (const table of tables) {
    yield { kind: 'table', name: table.name, columns: table.columns.map(({ name }) => name) };
    yield* rowsOf(session, table);
  }
  const sequences = await session.query<{ name: string; value: string }>(`
    SELECT sequencename AS name, last_value::text AS value FROM pg_sequences
    WHERE schemaname = current_schema() AND last_value IS NOT NULL ORDER BY 1`);
  for (const sequence of sequences.rows) yield { kind: 'sequence', ...sequence };
  await session.query('COMMIT');
}

async function* rowsOf(session: pg.ClientBase, { name, columns }: Table): AsyncGenerator<BackupEntry> {
  const values = columns.map((column) => `${quote(column.name)}::text`).join(', ');
  await session.query(
    `DECLARE dump NO SCROLL CURSOR FOR SELECT to_json(ARRAY[${values}])::text AS line FROM ${quote(name)}`,
  );
  for (let count = 1; ;) {
    const rows = (await session.query<{ line: string }>(`FETCH ${count} FROM dump`)).rows.map(({ line }) => line);
    if (rows.length === 0) break;
    yield { kind: 'rows', rows };
    // A row has between ten bytes and many megabytes, so each batch is sized by the one before.
    const largest = Math.max(...rows.map((row) => row.length));
    count = Math.min(2 * count, MAX_BATCH_ROWS, Math.ceil(BATCH_BYTES / largest));
  }
  await session.query('CLOSE dump');
}
