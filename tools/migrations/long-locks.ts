// Finds the steps that would stall runs on a large installation. It does not read their SQL for that: it runs each step on
// an empty database, and asks PostgreSQL what the step has locked and which tables it has scanned.
import type { Migration } from '@berthage/platform';
import type pg from 'pg';

/** These have a few rows however large the installation is. Any other table counts as large. */
const SMALL_TABLES = ['sizes', 'plans', 'runtime_limits', 'usage_watermark', 'job_pulse', 'api_uptime'];

const TABLE_USE = `
  SELECT relid AS id, relname AS name, (seq_scan + coalesce(idx_scan, 0))::int AS scans,
    ARRAY(SELECT mode FROM pg_locks WHERE relation = relid AND pid = pg_backend_pid()) AS locks
  FROM pg_stat_xact_user_tables WHERE schemaname = current_schema()`;
const BLOCKS_WRITES = ['ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock'];
const CHANGES_ROWS = 'RowExclusiveLock';
/** The only rows here are the few that migrations insert. */
const MOST_BATCHES = 100;

interface TableUse {
  id: number;
  name: string;
  scans: number;
  locks: string[];
}

const ADVICE: [RegExp, string][] = [
  [/CREATE\s+(UNIQUE\s+)?INDEX/i, 'Write CREATE INDEX CONCURRENTLY, in a step of its own.'],
  [
    /\bCHECK\s*\(|\bREFERENCES\b|\bVALIDATE\b/i,
    'Add a constraint as NOT VALID, and VALIDATE CONSTRAINT in a later step that does nothing else.',
  ],
  [
    /\bUNIQUE\b(?!\s+INDEX)|\bPRIMARY\s+KEY\b/i,
    'Write CREATE UNIQUE INDEX CONCURRENTLY, and in the next step ADD CONSTRAINT … USING INDEX.',
  ],
  [
    /\bSET\s+NOT\s+NULL\b/i,
    'Before SET NOT NULL, add CHECK (column IS NOT NULL) NOT VALID and validate it, each in a step of its own.',
  ],
  [/\bADD\s+COLUMN\b/i, 'Make a new column nullable or give it a constant default, and fill it under "--> batches".'],
  [
    /\bALTER\s+(COLUMN\s+)?\S+\s+(SET\s+DATA\s+)?TYPE\b/i,
    'To change a type, add a new column and fill it under "--> batches".',
  ],
  [/\bUPDATE\s+\S+\s+SET\b|\bDELETE\s+FROM\b|\bINSERT\s+INTO\b/i, 'Change or copy rows under "--> batches".'],
];

/** Applies the migrations to an empty database, and resolves with a message for each step that is not safe. */
export async function findLongLocks(session: pg.ClientBase, migrations: readonly Migration[]): Promise<string[]> {
  const problems = [];
  for (const { name, steps } of migrations) {
    // A table that this migration creates is empty, and no running server knows it.
    const oldIds = (await tableUse(session)).map(({ id }) => id);
    for (const [at, { kind, sql }] of steps.entries()) {
      const subject = `Step ${at + 1} of the migration ${name}`;
      try {
        let problem: string | undefined;
        if (kind === 'transaction') problem = await checkTransaction(session, sql, oldIds);
        else if (kind === 'batches') problem = await checkBatches(session, sql);
        else await session.query(sql);
        if (problem !== undefined) problems.push(`${subject} ${problem}`);
      } catch (error) {
        throw new Error(`${subject} failed: ${(error as Error).message}`, { cause: error });
      }
    }
  }
  return problems;
}

async function checkBatches(session: pg.ClientBase, sql: string): Promise<string | undefined> {
  if (!/\bLIMIT\b/i.test(sql)) return 'needs a LIMIT on its batch.';
  let lastKey: unknown = null;
  for (let batch = 0; batch < MOST_BATCHES; batch++) {
    const { rows }: pg.QueryArrayResult = await session.query({ text: sql, values: [lastKey], rowMode: 'array' });
    lastKey = rows[0]?.[0] ?? null;
    if (lastKey === null) return undefined;
  }
  return 'never ends. It must return the last key of its batch, which is NULL when the batch is empty.';
}

async function checkTransaction(session: pg.ClientBase, sql: string, oldIds: number[]): Promise<string | undefined> {
  await session.query('BEGIN');
  // The counts include earlier transactions that PostgreSQL has not yet added to its statistics.
  const scansBefore = new Map((await tableUse(session)).map(({ id, scans }) => [id, scans]));
  await session.query(sql);
  const tables = (await tableUse(session)).filter(({ id }) => oldIds.includes(id));
  await session.query('COMMIT');

  const scanned = tables.filter(
    ({ id, name, scans }) => !SMALL_TABLES.includes(name) && scans > (scansBefore.get(id) ?? 0),
  );
  const locked = tables.filter(({ locks }) =>
    locks.some((mode) => mode === CHANGES_ROWS || BLOCKS_WRITES.includes(mode)),
  );
  if (scanned.length === 0 || locked.length === 0) return undefined;

  const names = (list: TableUse[]): string => list.map(({ name }) => name).join(', ');
  return [
    `blocks writes to ${names(locked)} for as long as it takes to read ${names(scanned)}.`,
    ...ADVICE.filter(([pattern]) => pattern.test(sql)).map(([, advice]) => advice),
    'See "Adding a migration" in CONTRIBUTING.md.',
  ].join('\n  ');
}

async function tableUse(session: pg.ClientBase): Promise<TableUse[]> {
  return (await session.query<TableUse>(TABLE_USE)).rows;
}
