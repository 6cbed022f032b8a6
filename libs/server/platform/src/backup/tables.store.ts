import pg from 'pg';

export interface Table {
  name: string;
  columns: { name: string; type: string }[];
}

export const quote = pg.escapeIdentifier;

/** So that values are written and read alike, and slowly if need be, whatever the server's own settings. */
export const SET_FOR_COPYING = `
  SET LOCAL datestyle = 'ISO, MDY'; SET LOCAL intervalstyle = 'postgres'; SET LOCAL extra_float_digits = 3;
  SET LOCAL bytea_output = 'hex'; SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0`;

/** From the catalogue, so that no table can be forgotten. BullMQ's are in a schema of their own, and hold only ids. */
export async function listTables(session: pg.ClientBase): Promise<Table[]> {
  const { rows } = await session.query<Table>(`
    SELECT c.relname AS name,
      json_agg(json_build_object('name', a.attname, 'type', format_type(a.atttypid, a.atttypmod)) ORDER BY a.attnum) AS columns
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE n.nspname = current_schema() AND c.relkind IN ('r', 'p') AND NOT c.relispartition
      AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = ''
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
    GROUP BY 1 ORDER BY 1`);
  return rows;
}
