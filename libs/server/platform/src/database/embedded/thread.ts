// PGlite computes on the thread that calls it, so it gets a thread of its own. `process.exit` ends only this thread.
import { once } from 'node:events';
import { existsSync, renameSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { parentPort, workerData } from 'node:worker_threads';
import { PGlite } from '@electric-sql/pglite';
import { Multiplexer } from './multiplexer';

const { folder, socketPath } = workerData as { folder: string; socketPath: string };

// A first start that is interrupted must not leave half a database where the next start looks for a whole one.
if (!existsSync(folder)) {
  const draft = `${folder}.new`;
  rmSync(draft, { recursive: true, force: true });
  await (await PGlite.create(draft)).close();
  renameSync(draft, folder);
}

const database = await PGlite.create(folder);
// BullMQ sets its search path when it connects, which a shared session does not see.
await database.exec('SET search_path = public, bullmq');

const multiplexer = new Multiplexer(database, () => process.exit(1));
const server = createServer((socket) => void multiplexer.serve(socket)).listen(socketPath);
await once(server, 'listening');

parentPort?.postMessage('ready');
parentPort?.once('message', () => {
  server.close();
  void database.close().finally(() => process.exit());
});
