import { failed, ok, warning } from '@berthage/contracts';
import { appliedMigrations, type Migration, readMigrations, type Settings } from '@berthage/platform';
import type pg from 'pg';
import { MIGRATIONS } from '../open-database';
import { findTablesInPath, readSchemaFacts, type TableInPath } from './database-facts.store';
import { fatal, type Finding } from './finding';

/** A schema that has all of these holds an installation. */
const MARKS = ['_prisma_migrations', 'runs', 'workers', 'incidents'];

/** Whether the schema that comes first in the role's search path is Berthage's, or free to become so. */
export async function checkSchema(session: pg.ClientBase, { redisUrl }: Settings): Promise<Finding> {
  const { role, database, schema, mayCreateTables, mayCreateSchemas } = await readSchemaFacts(session);
  const ownSchema = `give the role a schema of its own: CREATE SCHEMA AUTHORIZATION ${role}`;
  if (schema === null)
    return fatal('schema', `The search_path of ${role} has no schema that it may use`, `Correct it, or ${ownSchema}`);

  const known = readMigrations(MIGRATIONS);
  const inPath = await findTablesInPath(session, [...MARKS, ...tablesOf(known)]);
  const tables = inPath.filter((table) => table.schema === schema);
  const home = inPath.find((table) => holdsInstallation(inPath, table.schema))?.schema;
  const isInstalled = holdsInstallation(inPath, schema);
  if (!isInstalled && home !== undefined)
    return fatal(
      'schema',
      `Berthage's tables are in the schema ${home}, but ${schema} now comes first in the search_path of ${role}`,
      `Run: ALTER ROLE ${role} IN DATABASE ${database} SET search_path = ${home}`,
    );
  if (!isInstalled && tables.length > 0)
    return fatal(
      'schema',
      `The schema ${schema} has another application's tables, whose names Berthage needs: ${tables.map(({ name }) => name).join(', ')}`,
      `Use a new database, or ${ownSchema}`,
    );

  const unowned = tables.find(({ isOwned }) => !isOwned);
  const lack = unowned
    ? `The table ${unowned.name} belongs to ${unowned.owner} and not to ${role}`
    : `The role ${role} may not create tables in the schema ${schema}`;
  const grant = unowned
    ? `Connect as ${unowned.owner}, or hand its tables over: REASSIGN OWNED BY ${unowned.owner} TO ${role}`
    : `Run: GRANT CREATE ON SCHEMA ${schema} TO ${role}`;
  if (tables.some(({ isWritable }) => !isWritable))
    return fatal('schema', `${lack}, which may not write to all of them`, grant);
  if (unowned !== undefined || mayCreateTables !== true) {
    const isMigrated = isInstalled && (await appliedMigrations(session)).length >= known.length;
    return isMigrated
      ? warning('schema', `${lack}, so the next upgrade cannot migrate the database`, grant)
      : fatal('schema', `${lack}, so the database cannot be migrated`, grant);
  }
  if (redisUrl === undefined && !mayCreateSchemas)
    return failed(
      'schema',
      `Without Redis the job queue needs a schema of its own, which ${role} may not create`,
      `Set REDIS_URL, or run: GRANT CREATE ON DATABASE ${database} TO ${role}`,
    );
  return ok('schema', `${schema}, as the role ${role}`);
}

function holdsInstallation(tables: readonly TableInPath[], schema: string): boolean {
  return MARKS.every((mark) => tables.some((table) => table.schema === schema && table.name === mark));
}

function tablesOf(migrations: readonly Migration[]): string[] {
  const sql = migrations.flatMap(({ steps }) => steps.map((step) => step.sql)).join('\n');
  return Array.from(sql.matchAll(/^CREATE TABLE "?(\w+)/gm), ([, name = '']) => name);
}
