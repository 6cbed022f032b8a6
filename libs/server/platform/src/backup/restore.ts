import pg from 'pg';
import { pendingMigrations } from '../database/migrate';
import { applyMigration } from '../database/migrations/apply-migration';
import { hasTable, UNFINISHED_RESTORE } from '../database/migrations/history.store';
import type { Migration } from '../database/migrations/migration-files';
import { lockMigrations } from '../database/migrations/migration-lock';
import { StartupError } from '../settings';
import type { BackupEntry } from './backup-file';
import { loadRows } from './load-rows';
import { listTables, SET_FOR_COPYING } from './tables.store';

/** One for each object in the schema, other than those that go with another. */
const DROP_STATEMENTS = `
  SELECT format('DROP %s IF EXISTS %s CASCADE', o.type, o.identity) AS statement, o.type = 'table' AS is_table
  FROM pg_depend d JOIN pg_namespace n ON n.oid = d.refobjid, pg_identify_object(d.classid, d.objid, 0) o
  WHERE d.refclassid = 'pg_namespace'::regclass AND n.nspname = current_schema()`;

/**
 * Builds the schema that the backup was made under, fills it, and migrates it as an upgrade would.
 *
 * That takes many commits, since each step of a migration has its own. Until the last, a table keeps servers out and
 * says how to take the schema down again, which a failure does, or the next restore after a kill.
 */
export async function restoreDatabase(
  session: pg.ClientBase,
  entries: AsyncGenerator<BackupEntry>,
  known: readonly Migration[],
): Promise<void> {
  const header = (await entries.next()).value as BackupEntry | undefined;
  if (header?.kind !== 'berthage_backup') throw new Error('A backup starts with its header');
  const later = pendingMigrations(known, header.migrations, 'backup');
  const earlier = known.filter((migration) => !later.includes(migration));

  await lockMigrations(session);
  await undoUnfinished(session);
  await refuseUnlessEmpty(session);
  const withEachStep = await markUnfinished(session);
  try {
    for (const migration of earlier) await applyMigration(session, migration, { withEachStep });
    await session.query(`BEGIN; ${SET_FOR_COPYING}`);
    await loadRows(session, entries);
    await session.query('COMMIT');
    for (const migration of later) await applyMigration(session, migration, { withEachStep });
    await session.query(`DROP TABLE ${UNFINISHED_RESTORE}`);
  } catch (error) {
    // If the connection is what failed, the next restore does this.
    await session
      .query('ROLLBACK')
      .then(() => undoUnfinished(session))
      .catch(() => undefined);
    throw error;
  }
}

async function refuseUnlessEmpty(session: pg.ClientBase): Promise<void> {
  const names = (await listTables(session)).map(({ name }) => name);
  if (names.length === 0) return;
  const holds = names.includes('_prisma_migrations') ? 'an installation' : `the table ${names[0] ?? ''}`;
  throw new StartupError(
    `The database is not empty: it holds ${holds}. Nothing was changed. Restore into a new database or data folder, before any server starts on it.`,
  );
}

/** Resolves with the SQL that notes how to drop all that has been added to the schema since, and nothing that was there. */
async function markUnfinished(session: pg.ClientBase): Promise<string> {
  const { rows } = await session.query<{ statement: string }>(DROP_STATEMENTS);
  const others = rows.map(({ statement }) => pg.escapeLiteral(statement));
  const noteUndo = `
    UPDATE ${UNFINISHED_RESTORE} SET undo = (
      SELECT string_agg(statement, ';' ORDER BY is_table DESC) FROM (${DROP_STATEMENTS}) objects
      WHERE statement <> ALL (ARRAY[${others.join()}]::text[]))`;
  await session.query(`CREATE TABLE ${UNFINISHED_RESTORE} AS SELECT ''::text AS undo; ${noteUndo}`);
  return noteUndo;
}

async function undoUnfinished(session: pg.ClientBase): Promise<void> {
  if (!(await hasTable(session, UNFINISHED_RESTORE))) return;
  const { rows } = await session.query<{ undo: string }>(`SELECT undo FROM ${UNFINISHED_RESTORE}`);
  for (const { undo } of rows) await session.query(undo);
}
