import { type NoParameters, Statement } from '@berthage/platform';
import type pg from 'pg';

export interface DatabaseFacts {
  version: number;
  encoding: string;
  isReadOnly: boolean;
  /** Null if the search path names no schema that exists. */
  mayCreate: boolean | null;
  /** A setting that is off, and without which a commit may not survive a crash. */
  unsafeSetting: string | null;
}

const DATABASE_FACTS = new Statement<NoParameters, DatabaseFacts>(
  'database-facts',
  `SELECT current_setting('server_version_num')::int / 10000 AS version,
    current_setting('server_encoding') AS encoding,
    current_setting('transaction_read_only')::boolean AS "isReadOnly",
    has_schema_privilege(current_schema(), 'CREATE') AS "mayCreate",
    (SELECT min(name) FROM pg_settings
     WHERE name IN ('fsync', 'synchronous_commit') AND setting = 'off') AS "unsafeSetting"`,
);

export async function readDatabaseFacts(session: pg.ClientBase): Promise<DatabaseFacts> {
  const [facts] = (await DATABASE_FACTS.rowsOn(session, {})) as [DatabaseFacts];
  return facts;
}
