import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { DatabaseAddress } from '../connection';

export interface EmbeddedDatabase {
  address: DatabaseAddress;
  stop(): Promise<void>;
}

const noteOfSocket = (folder: string): string => `${folder}.socket`;

function addressIn(socketFolder: string): DatabaseAddress {
  return new DatabaseAddress({ host: socketFolder, port: 5432, user: 'postgres', database: 'postgres', ssl: false });
}

/** The way in for a command, while a server has the folder open. */
export function findEmbeddedDatabase(folder: string): DatabaseAddress | undefined {
  const socketFolder = existsSync(noteOfSocket(folder)) ? readFileSync(noteOfSocket(folder), 'utf8') : '';
  return existsSync(socketFolder) ? addressIn(socketFolder) : undefined;
}

/** `script` is the built thread.ts. */
export async function startEmbeddedDatabase(folder: string, script: URL): Promise<EmbeddedDatabase> {
  // It has no password, so its socket is in a folder that only this user can enter, at a path short enough for a socket.
  const socketFolder = mkdtempSync(join(tmpdir(), 'berthage-db-'));
  const removeSocket = (): void => {
    for (const path of [socketFolder, noteOfSocket(folder)]) rmSync(path, { recursive: true, force: true });
  };
  const thread = new Worker(script, { workerData: { folder, socketPath: join(socketFolder, '.s.PGSQL.5432') } });
  await once(thread, 'message').catch((error: unknown) => {
    removeSocket();
    throw error;
  });

  writeFileSync(noteOfSocket(folder), socketFolder);
  return {
    address: addressIn(socketFolder),
    async stop() {
      thread.postMessage('close');
      await once(thread, 'message');
      await thread.terminate();
      removeSocket();
    },
  };
}
