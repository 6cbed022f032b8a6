import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import {
  type DatabaseAddress,
  findEmbeddedDatabase,
  lockFolder,
  type ServerOptions,
  type ServerRole,
  Settings,
  startEmbeddedDatabase,
  StartupError,
} from '@berthage/platform';
import pg from 'pg';
import { connectPostgres, DatabaseUnusable } from '../connect-postgres';
import { EMBEDDED_THREAD } from '../open-database';

/** Where a command finds an installation without going through its API: this folder, and the server's own variables. */
export interface Host {
  dataDir: string;
  version: string;
}

export function serverOptionsOf(host: Host, role: ServerRole): ServerOptions {
  return { ...host, role, host: '127.0.0.1', port: 4820 };
}

export const settingsOf = (host: Host): Settings => new Settings(serverOptionsOf(host, 'all'));

export const embeddedFolder = ({ server }: Settings): string => join(server.dataDir, 'database');

/** Reaches the database as it is, whether or not a server is running. Unlike a server, it migrates nothing. */
export async function withDatabase<Result>(
  settings: Settings,
  work: (address: DatabaseAddress) => Promise<Result>,
  { mayCreate = false } = {},
): Promise<Result> {
  const { databaseUrl } = settings;
  try {
    if (databaseUrl === undefined) return await withEmbedded(settings, work, mayCreate);
    return await work((await connectPostgres(databaseUrl, settings)).address);
  } catch (error) {
    if (!isFromDatabase(error)) throw error;
    if (databaseUrl !== undefined) throw DatabaseUnusable.of(error);
    throw new StartupError(`The embedded database cannot be used: ${error.message || (error.code ?? '')}`);
  }
}

/** The driver's own errors have no class, and Node's for several addresses at once has no system call. */
function isFromDatabase(error: unknown): error is NodeJS.ErrnoException {
  if (!(error instanceof Error) || error instanceof StartupError) return false;
  const { syscall = '', stack = '' } = error as NodeJS.ErrnoException;
  return (
    error instanceof pg.DatabaseError ||
    error instanceof AggregateError ||
    ['connect', 'getaddrinfo'].includes(syscall) ||
    /[/\\]pg(-pool)?[/\\]/.test(stack)
  );
}

async function withEmbedded<Result>(
  settings: Settings,
  work: (address: DatabaseAddress) => Promise<Result>,
  mayCreate: boolean,
): Promise<Result> {
  const [{ dataDir }, folder] = [settings.server, embeddedFolder(settings)];
  if (!mayCreate && !existsSync(folder))
    throw new StartupError(`There is no database in ${dataDir}. Set DATABASE_URL, or pass the server's --data-dir.`);
  mkdirSync(dataDir, { recursive: true, mode: 0o700 });

  let unlock: () => void;
  try {
    unlock = lockFolder(dataDir);
  } catch (error) {
    const shared = findEmbeddedDatabase(folder);
    if (shared === undefined) throw error;
    return work(shared);
  }
  try {
    const database = await startEmbeddedDatabase(folder, EMBEDDED_THREAD);
    return await work(database.address).finally(() => database.stop());
  } finally {
    unlock();
  }
}
