import type pg from 'pg';

export async function findIndex(session: pg.ClientBase, name: string): Promise<{ isValid: boolean } | undefined> {
  const { rows } = await session.query<{ isValid: boolean }>(
    'SELECT indisvalid AS "isValid" FROM pg_index WHERE indexrelid = to_regclass($1)',
    [name],
  );
  return rows[0];
}

/** The tables whose names are among the words of `sql`, quoted where they need it. */
export async function tablesNamedIn(session: pg.ClientBase, sql: string): Promise<string[]> {
  const { rows } = await session.query<{ name: string }>(
    `SELECT quote_ident(tablename) AS name FROM pg_tables
     WHERE schemaname = current_schema() AND tableowner = current_user AND tablename = ANY($1)`,
    [sql.split(/\W+/)],
  );
  return rows.map(({ name }) => name);
}

/** Among the other sessions of this database that this user may see. */
export async function oldestTransaction(session: pg.ClientBase): Promise<{ pid: number; seconds: number } | undefined> {
  const { rows } = await session.query<{ pid: number; seconds: number }>(`
    SELECT pid, extract(epoch FROM now() - xact_start)::int AS seconds FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND xact_start IS NOT NULL
    ORDER BY xact_start LIMIT 1`);
  return rows[0];
}
