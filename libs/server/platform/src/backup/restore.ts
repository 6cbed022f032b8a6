import type pg from 'pg';
import {
  applyMigrations,
  hasTable,
  type Migration,
  MIGRATION_LOCK,
  pendingMigrations,
  UNFINISHED_RESTORE,
} from '../database/migrate';
import { StartupError } from '../settings';
import type { BackupEntry } from './backup-file';
import { loadRows } from './load-rows';
import { listTables, SET_FOR_COPYING } from './tables.store';

/**
 * Builds the schema that the backup was made under, fills it, and migrates it as an upgrade would.
 *
 * That takes two commits, since PostgreSQL cannot use an enum's value in the transaction that adds it. Between them a table
 * keeps servers out and says how to take the schema down again, which a failure does, or the next restore after a kill.
 */
export async function restoreDatabase(
  session: pg.ClientBase,
  entries: AsyncGenerator<BackupEntry>,
  known: readonly Migration[],
): Promise<void> {
  const header = (await entries.next()).value as BackupEntry | undefined;
  if (header?.kind !== 'berthage_backup') throw new Error('A backup starts with its header');
  const later = pendingMigrations(known, header.migrations, 'backup');

  await session.query('SELECT pg_advisory_lock($1)', [MIGRATION_LOCK]);
  await undoUnfinished(session);
  await refuseUnlessEmpty(session);
  await buildSchema(
    session,
    known.filter((migration) => !later.includes(migration)),
  );
  try {
    await session.query(`BEGIN; ${SET_FOR_COPYING}; DROP TABLE ${UNFINISHED_RESTORE}`);
    await loadRows(session, entries);
    await applyMigrations(session, later);
    await session.query('COMMIT');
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

async function buildSchema(session: pg.ClientBase, migrations: readonly Migration[]): Promise<void> {
  await session.query('BEGIN');
  const others = await dropStatements(session);
  await session.query(`CREATE TABLE ${UNFINISHED_RESTORE} (undo text NOT NULL)`);
  await applyMigrations(session, migrations);
  const own = (await dropStatements(session)).filter((statement) => !others.includes(statement));
  await session.query(`INSERT INTO ${UNFINISHED_RESTORE} VALUES ($1)`, [own.join(';')]);
  await session.query('COMMIT');
}

/** One for each object in the schema, other than those that go with another. */
async function dropStatements(session: pg.ClientBase): Promise<string[]> {
  const { rows } = await session.query<{ statement: string }>(`
    SELECT format('DROP %s IF EXISTS %s CASCADE', o.type, o.identity) AS statement
    FROM pg_depend d JOIN pg_namespace n ON n.oid = d.refobjid, pg_identify_object(d.classid, d.objid, 0) o
    WHERE d.refclassid = 'pg_namespace'::regclass AND n.nspname = current_schema() ORDER BY o.type <> 'table'`);
  return rows.map(({ statement }) => statement);
}

async function undoUnfinished(session: pg.ClientBase): Promise<void> {
  if (!(await hasTable(session, UNFINISHED_RESTORE))) return;
  const { rows } = await session.query<{ undo: string }>(`SELECT undo FROM ${UNFINISHED_RESTORE}`);
  for (const { undo } of rows) await session.query(undo);
}
