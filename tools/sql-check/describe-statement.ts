import { numberParameters } from '@berthage/platform';
import type pg from 'pg';
import type { Access } from './fault';

export interface SqlType {
  /** As PostgreSQL prints it. For an array, the name of its elements' type. */
  name: string;
  isArray: boolean;
  enumLabels: string[] | null;
}

export interface Description {
  parameters: { name: string; type: SqlType }[];
  /** `nullableSource` is the table's column that the result is taken straight from, if that allows null. */
  columns: { name: string; type: SqlType; nullableSource?: string }[];
  tables: { table: string; access: Access }[];
}

interface PlanNode {
  'Node Type': string;
  'Relation Name': string;
  Operation?: string;
  Plans?: PlanNode[];
}

const TYPES = `
  SELECT format_type(base.oid, NULL) AS name, base.oid <> t.oid AS "isArray",
    (SELECT array_agg(enumlabel::text ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = base.oid) AS "enumLabels"
  FROM unnest($1::oid[]) WITH ORDINALITY AS asked(oid, place)
  JOIN pg_type t ON t.oid = asked.oid
  JOIN pg_type base ON base.oid = CASE t.typcategory WHEN 'A' THEN t.typelem ELSE t.oid END
  ORDER BY place`;

const NULLABLE_COLUMNS = `
  SELECT place::int - 1 AS index, attrelid::regclass || '.' || attname AS source
  FROM unnest($1::oid[], $2::int[]) WITH ORDINALITY AS asked(relation, number, place)
  JOIN pg_attribute ON attrelid = relation AND attnum = number AND NOT attnotnull`;

// To parse a statement, PostgreSQL locks each table that it names, until the end of the transaction.
const LOCKED_TABLES = `
  SELECT relname AS table, bool_or(mode = 'RowExclusiveLock') AS "isChanged"
  FROM pg_locks JOIN pg_class c ON c.oid = relation
  WHERE pid = pg_backend_pid() AND relkind IN ('r', 'p') AND relnamespace = current_schema()::regnamespace
  GROUP BY 1 ORDER BY 1`;

/** What PostgreSQL makes of a statement, which is not run. Rejects if PostgreSQL refuses it. */
export async function describeStatement(session: pg.ClientBase, sql: string): Promise<Description> {
  const { text, parameterNames } = numberParameters(sql);
  await session.query('BEGIN');
  try {
    const { parameterTypeIds, fields } = await parseAndDescribe(session, text);
    const typeIds = [...parameterTypeIds, ...fields.map((field) => field.dataTypeID)];
    const types = (await session.query<SqlType>(TYPES, [typeIds])).rows;
    const nullable = await session.query<{ index: number; source: string }>(NULLABLE_COLUMNS, [
      fields.map((field) => field.tableID),
      fields.map((field) => field.columnID),
    ]);
    return {
      parameters: types
        .slice(0, parameterTypeIds.length)
        .map((type, at) => ({ name: parameterNames[at] ?? `$${at + 1}`, type })),
      columns: types.slice(parameterTypeIds.length).map((type, at) => ({
        name: fields[at]?.name ?? '',
        type,
        nullableSource: nullable.rows.find(({ index }) => index === at)?.source,
      })),
      tables: await tablesUsed(session, text, parameterTypeIds.length),
    };
  } finally {
    await session.query('ROLLBACK');
  }
}

/** `pg` has no call that stops before Execute, but lets a query send the protocol's messages itself. */
function parseAndDescribe(
  session: pg.ClientBase,
  text: string,
): Promise<{ parameterTypeIds: number[]; fields: pg.FieldDef[] }> {
  return new Promise((resolve, reject) => {
    let parameterTypeIds: number[] = [];
    let fields: pg.FieldDef[] = [];
    session.query({
      submit(connection: pg.Connection) {
        connection.once('parameterDescription', (message: { dataTypeIDs: number[] }) => {
          parameterTypeIds = message.dataTypeIDs;
        });
        connection.once('readyForQuery', () => connection.removeAllListeners('parameterDescription'));
        connection.parse({ name: '', text, types: [] }, true);
        connection.describe({ type: 'S', name: '' }, true);
        connection.sync();
      },
      handleRowDescription: (message: { fields: pg.FieldDef[] }) => (fields = message.fields),
      handleReadyForQuery: () => resolve({ parameterTypeIds, fields }),
      handleError: reject,
    });
  });
}

async function tablesUsed(
  session: pg.ClientBase,
  text: string,
  parameterCount: number,
): Promise<Description['tables']> {
  const { rows } = await session.query<{ table: string; isChanged: boolean }>(LOCKED_TABLES);
  const reads = rows.filter(({ isChanged }) => !isChanged).map(({ table }) => ({ table, access: 'read' as const }));
  if (reads.length === rows.length) return reads;
  // A delete takes the same lock as any other change. Only the plan tells them apart.
  const explained = await session.query<{ 'QUERY PLAN': [{ Plan: PlanNode }] }>(
    `EXPLAIN (FORMAT JSON) ${text}`,
    Array<null>(parameterCount).fill(null),
  );
  return [...reads, ...explained.rows.flatMap((row) => changesIn(row['QUERY PLAN'][0].Plan))];
}

function changesIn(node: PlanNode): Description['tables'] {
  const below = (node.Plans ?? []).flatMap(changesIn);
  if (node['Node Type'] !== 'ModifyTable') return below;
  return [{ table: node['Relation Name'], access: node.Operation === 'Delete' ? 'delete' : 'write' }, ...below];
}
