import { type NoParameters, type Queries, Statement } from '@berthage/platform';

const FIRST_MIGRATION_ID = new Statement<NoParameters, { id: string }>(
  'first-migration-id',
  'SELECT id FROM _prisma_migrations ORDER BY started_at, migration_name LIMIT 1',
);

/**
 * The id of the first migration is random, and as old as the database. Workers are labelled with it, so that installations
 * which share an engine do not take each other's workers for orphans.
 */
export async function readInstallationId(db: Queries): Promise<string> {
  return (await FIRST_MIGRATION_ID.one(db, {})).id;
}
