import { type NoParameters, Statement } from '@berthage/platform';
import type pg from 'pg';

export interface ServerFacts {
  version: number;
  encoding: string;
  isStandby: boolean;
  isReadOnly: boolean;
  /** A setting that is off, and without which a commit may not survive a crash. */
  unsafeSetting: string | null;
}

const SERVER_FACTS = new Statement<NoParameters, ServerFacts>(
  'database-server-facts',
  `SELECT current_setting('server_version_num')::int / 10000 AS version,
    current_setting('server_encoding') AS encoding,
    pg_is_in_recovery() AS "isStandby",
    current_setting('transaction_read_only')::boolean AS "isReadOnly",
    (SELECT min(name) FROM pg_settings
     WHERE name IN ('fsync', 'synchronous_commit') AND setting = 'off') AS "unsafeSetting"`,
);

export async function readServerFacts(session: pg.ClientBase): Promise<ServerFacts> {
  const [facts] = (await SERVER_FACTS.rowsOn(session, {})) as [ServerFacts];
  return facts;
}

/** The names are quoted where SQL needs that. */
export interface SchemaFacts {
  role: string;
  database: string;
  /** Null if the search path names no schema that exists and that the role may use. */
  schema: string | null;
  mayCreateTables: boolean | null;
  mayCreateSchemas: boolean;
}

const SCHEMA_FACTS = new Statement<NoParameters, SchemaFacts>(
  'database-schema-facts',
  `SELECT quote_ident(current_user) AS role, quote_ident(current_database()) AS database,
    quote_ident(current_schema()) AS schema,
    has_schema_privilege(current_schema(), 'CREATE') AS "mayCreateTables",
    has_database_privilege(current_database(), 'CREATE') AS "mayCreateSchemas"`,
);

export async function readSchemaFacts(session: pg.ClientBase): Promise<SchemaFacts> {
  const [facts] = (await SCHEMA_FACTS.rowsOn(session, {})) as [SchemaFacts];
  return facts;
}

export interface TableInPath {
  schema: string;
  name: string;
  owner: string;
  isOwned: boolean;
  isWritable: boolean;
}

const TABLES_IN_PATH = new Statement<{ names: string[] }, TableInPath>(
  'tables-in-search-path',
  `SELECT quote_ident(nspname) AS schema, relname::text AS name, relowner::regrole::text AS owner,
    pg_has_role(relowner, 'USAGE') AS "isOwned",
    (SELECT bool_and(has_table_privilege(c.oid, privilege))
     FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) privilege) AS "isWritable"
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE nspname = ANY(current_schemas(false)) AND relkind IN ('r', 'p') AND relname = ANY(@names::text[])
  ORDER BY relname`,
);

/** In one statement, so that the tables which another server is making at this moment are seen all or not at all. */
export function findTablesInPath(session: pg.ClientBase, names: string[]): Promise<TableInPath[]> {
  return TABLES_IN_PATH.rowsOn(session, { names });
}

/** A null limit does not apply. */
export interface ConnectionFacts {
  /** `max_connections`, without those that are reserved for other roles. */
  serverLimit: number;
  roleLimit: number | null;
  databaseLimit: number | null;
  /** Of other roles, or to other databases. */
  usedByOthers: number;
}

const CONNECTION_FACTS = new Statement<NoParameters, ConnectionFacts>(
  'database-connection-facts',
  `SELECT current_setting('max_connections')::int - (
      SELECT coalesce(sum(setting::int), 0)::int FROM pg_settings
      WHERE name IN ('superuser_reserved_connections', 'reserved_connections') AND NOT rolsuper) AS "serverLimit",
    CASE WHEN NOT rolsuper THEN nullif(rolconnlimit, -1) END AS "roleLimit",
    CASE WHEN NOT rolsuper THEN nullif(datconnlimit, -1) END AS "databaseLimit",
    (SELECT count(*)::int FROM pg_stat_get_activity(NULL)
     WHERE datid IS NOT NULL AND usesysid IS NOT NULL AND (datid, usesysid) <> (d.oid, r.oid)) AS "usedByOthers"
  FROM pg_roles r, pg_database d WHERE rolname = session_user AND datname = current_database()`,
);

export async function readConnectionFacts(session: pg.ClientBase): Promise<ConnectionFacts> {
  const [facts] = (await CONNECTION_FACTS.rowsOn(session, {})) as [ConnectionFacts];
  return facts;
}
