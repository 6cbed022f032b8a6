import pg from 'pg';
import { UNFINISHED_RESTORE } from '../database/migrations/history.store';
import { type BackupEntry, damaged } from './backup-file';
import { listTables, quote, type Table } from './tables.store';

const BATCH_BYTES = 1024 * 1024;

/** Replaces all rows, within the caller's transaction. It needs only the rights of the tables' owner. */
export async function loadRows(session: pg.ClientBase, entries: AsyncIterable<BackupEntry>): Promise<void> {
  const tables = (await listTables(session)).filter(({ name }) => name !== UNFINISHED_RESTORE);
  const names = tables.map(({ name }) => quote(name));
  const keys = await foreignKeys(session);
  // Rows come in any order, and must set off no webhook. Adding the keys again checks them all.
  await session.query(
    [
      ...keys.map(({ drop }) => drop),
      ...names.map((name) => `ALTER TABLE ${name} DISABLE TRIGGER USER`),
      `TRUNCATE ${names.join(', ')}`,
    ].join(';'),
  );

  let [insert, batch, bytes] = ['', [] as string[], 0];
  const flush = async (): Promise<void> => {
    if (batch.length > 0) await session.query(insert, [`[${batch.join()}]`]).catch(explainBadRow);
    [batch, bytes] = [[], 0];
  };
  for await (const entry of entries) {
    if (entry.kind !== 'rows' || bytes >= BATCH_BYTES) await flush();
    if (entry.kind === 'table') insert = insertInto(tables, entry);
    if (entry.kind === 'sequence') await session.query('SELECT setval($1, $2)', [quote(entry.name), entry.value]);
    for (const row of entry.kind === 'rows' ? entry.rows : []) {
      batch.push(row);
      bytes += row.length;
    }
  }
  await flush();

  await session.query(
    [
      ...names.map((name) => `ALTER TABLE ${name} ENABLE TRIGGER USER`),
      `ANALYZE ${names.join(', ')}`,
      ...keys.map(({ add }) => add),
    ].join(';'),
  );
}

function insertInto(tables: readonly Table[], { name, columns }: { name: string; columns: string[] }): string {
  const own = tables.find((table) => table.name === name)?.columns;
  const values = columns.map((column, at) => {
    const type = own?.find((candidate) => candidate.name === column)?.type;
    if (type === undefined) throw damaged(`it has the column ${name}.${column}, which none of its migrations made`);
    return `(item->>${at})::${type}`;
  });
  return `INSERT INTO ${quote(name)} (${columns.map((column) => quote(column)).join(', ')}) OVERRIDING SYSTEM VALUE
    SELECT ${values.join(', ')} FROM jsonb_array_elements($1::jsonb) item`;
}

/** PostgreSQL can meet a damaged row before the checksum at the end has been read. */
function explainBadRow(error: unknown): never {
  // Classes 22 and 23, but for a character that the database's encoding lacks.
  const isBadData = error instanceof pg.DatabaseError && /^(?!22P05)2[23]/.test(error.code ?? '');
  throw isBadData ? damaged(`a row was refused (${error.message})`) : error;
}

async function foreignKeys(session: pg.ClientBase): Promise<{ drop: string; add: string }[]> {
  const { rows } = await session.query<{ drop: string; add: string }>(`
    SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) AS "drop",
      format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(c.oid)) AS "add"
    FROM pg_constraint c JOIN pg_namespace n ON n.oid = c.connamespace
    WHERE n.nspname = current_schema() AND contype = 'f' AND conparentid = 0`);
  return rows;
}
