import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import {
  DatabaseAddress,
  type EmbeddedDatabase,
  migrate,
  type MigrateOptions,
  type Settings,
  startEmbeddedDatabase,
  StartupError,
} from '@berthage/platform';
import { DatabaseUnusable } from './connect-postgres';

// Both are relative to the built file, which is in dist/.
export const EMBEDDED_THREAD = new URL('./embedded-database.js', import.meta.url);
export const MIGRATIONS = fileURLToPath(new URL('../prisma/migrations', import.meta.url));

/** Migrates the database at `postgres`. Without one, it first starts the embedded database. */
export async function openDatabase(
  postgres: DatabaseAddress | undefined,
  { databaseDeadlines, server }: Settings,
  options: MigrateOptions,
): Promise<EmbeddedDatabase> {
  const embedded = postgres
    ? undefined
    : await startEmbeddedDatabase(join(server.dataDir, 'database'), EMBEDDED_THREAD);
  const address = postgres ?? new DatabaseAddress(embedded?.address.config ?? {}, databaseDeadlines);
  const stop = async (): Promise<void> => embedded?.stop();
  try {
    await migrate(address, MIGRATIONS, options);
    return { address, stop };
  } catch (error) {
    await stop();
    throw error instanceof StartupError || embedded ? error : DatabaseUnusable.of(error as Error);
  }
}
