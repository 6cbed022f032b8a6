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

// Both are relative to the built file, which is in dist/.
export const EMBEDDED_THREAD = new URL('./embedded-database.js', import.meta.url);
export const MIGRATIONS = fileURLToPath(new URL('../prisma/migrations', import.meta.url));

/** Connects to PostgreSQL, or starts the embedded database, and migrates it. */
export async function openDatabase(
  { databaseUrl, databaseDeadlines, server }: Settings,
  options: MigrateOptions,
): Promise<EmbeddedDatabase> {
  const database =
    databaseUrl === undefined
      ? await startEmbeddedDatabase(join(server.dataDir, 'database'), EMBEDDED_THREAD)
      : { address: new DatabaseAddress({ connectionString: databaseUrl }), stop: () => Promise.resolve() };
  try {
    const address = new DatabaseAddress(database.address.config, databaseDeadlines);
    await migrate(address, MIGRATIONS, options);
    return { ...database, address };
  } catch (error) {
    await database.stop();
    if (error instanceof StartupError || databaseUrl === undefined) throw error;
    const { message, code } = error as NodeJS.ErrnoException;
    throw new StartupError(`The database at DATABASE_URL cannot be used: ${message || (code ?? '')}`);
  }
}
