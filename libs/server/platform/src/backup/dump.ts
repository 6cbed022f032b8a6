import type pg from 'pg';
import { appliedMigrations, unfinishedMigration } from '../database/migrations/history.store';
import { StartupError } from '../settings';
import type { BackupEntry } from './backup-file';
import { listTables, quote, SET_FOR_COPYING, type Table } from './tables.store';

const SMALL_ROW_BYTES = 64 * 1024;
const BATCH_ROWS = 100;

/** Everything in the database as of one moment, a few rows at a time. It blocks nothing but a migration. */
export async function* dumpDatabase(session: pg.ClientBase, version: string): AsyncGenerator<BackupEntry> {
  await session.query(`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; ${SET_FOR_COPYING}`);
  const migrations = await appliedMigrations(session);
  if (migrations.length === 0) throw new StartupError('There is nothing to back up: no server has used this database.');
  // A restore could not build a schema that lies between two migrations.
  const unfinished = await unfinishedMigration(session);
  if (unfinished !== undefined)
    throw new StartupError(
      `No backup was made, because the migration ${unfinished.name} has not finished. Wait for the server that is applying it, or run "berthage server" to finish it.`,
    );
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

/** A row has between ten bytes and many megabytes. Small ones come in batches, and a large one is read alone, by its place. */
async function* rowsOf(session: pg.ClientBase, { name, columns }: Table): AsyncGenerator<BackupEntry> {
  const line = `to_json(ARRAY[${columns.map((column) => `${quote(column.name)}::text`).join(', ')}])::text`;
  // The length of text and of bytes is known without reading them.
  const lengths = columns.map(
    ({ name, type }) => `coalesce(octet_length(${quote(name)}${type === 'bytea' ? '' : '::text'}), 0)`,
  );
  await session.query(`
    DECLARE dump NO SCROLL CURSOR FOR
    SELECT ctid AS place, CASE WHEN ${lengths.join(' + ')} <= ${SMALL_ROW_BYTES} THEN ${line} END AS line FROM ${quote(name)}`);
  for (;;) {
    const { rows } = await session.query<{ place: string; line: string | null }>(`FETCH ${BATCH_ROWS} FROM dump`);
    if (rows.length === 0) break;
    yield { kind: 'rows', rows: rows.flatMap((row) => row.line ?? []) };
    for (const { place } of rows.filter((row) => row.line === null)) {
      const large = await session.query<{ line: string }>(
        `SELECT ${line} AS line FROM ${quote(name)} WHERE ctid = $1`,
        [place],
      );
      yield { kind: 'rows', rows: large.rows.map((row) => row.line) };
    }
  }
  await session.query('CLOSE dump');
}
