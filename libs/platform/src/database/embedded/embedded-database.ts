import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { DatabaseAddress } from '../connection';

export interface EmbeddedDatabase {
  address: DatabaseAddress;
  stop(): Promise<void>;
}

/** `script` is the built thread.ts. */
export async function startEmbeddedDatabase(folder: string, script: URL): Promise<EmbeddedDatabase> {
  // It has no password, so its socket is in a folder that only this user can enter, at a path short enough for a socket.
  const socketFolder = mkdtempSync(join(tmpdir(), 'berthage-db-'));
  const removeSocket = (): void => rmSync(socketFolder, { recursive: true, force: true });
  const thread = new Worker(script, { workerData: { folder, socketPath: join(socketFolder, '.s.PGSQL.5432') } });
  await once(thread, 'message').catch((error: unknown) => {
    removeSocket();
    throw error;
  });

  return {
    address: new DatabaseAddress({
      host: socketFolder,
      port: 5432,
      user: 'postgres',
      database: 'postgres',
      ssl: false,
    }),
    async stop() {
      thread.postMessage('close');
      await once(thread, 'message');
      await thread.terminate();
      removeSocket();
    },
  };
}
