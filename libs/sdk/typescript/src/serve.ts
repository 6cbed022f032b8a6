import { hostname } from 'node:os';
import { type Address, Connection } from './connection.js';
import type { Workflow } from './definitions.js';
import { guardedWorkers, guardProcess } from './faults/process-guard.js';
import { markOutput } from './logs/mark-output.js';
import { startMonitorThread } from './monitor/monitor.js';
import { byName, registrationOf } from './registration.js';
import { Worker } from './worker.js';

/** Only a customer-hosted worker needs more than its workflows. */
export interface ServeOptions {
  workflows: readonly Workflow[];
  /** The server. The default is `BERTHAGE_URL`. */
  url?: string;
  /** A service token with the scope `worker`. The default is `BERTHAGE_TOKEN`. */
  token?: string;
  /** The default is `BERTHAGE_ENVIRONMENT`, or else the one that the token is for. */
  environment?: string;
}

/** Runs these workflows until Berthage drains the worker, or it gets SIGTERM. Resolves once every run has been handed over. */
export async function serve(options: ServeOptions): Promise<void> {
  const workflows = byName(options.workflows);
  const address = await addressFor(options);
  const connection = new Connection(address);
  const registration = registrationOf(workflows);
  // The thread takes longer to start than the server takes to answer, and no run can begin before both.
  const monitorThread = startMonitorThread();
  const registered = await connection.send('workerRegister', registration).catch(async (error: unknown) => {
    await monitorThread.terminate();
    throw error;
  });
  const worker = new Worker(address, monitorThread, connection, registered, workflows);
  const drain = (): void => worker.drainUnasked();
  process.on('SIGTERM', drain);
  guardProcess();
  markOutput();
  guardedWorkers.add(worker);
  try {
    await worker.work();
  } finally {
    guardedWorkers.delete(worker);
    process.off('SIGTERM', drain);
  }
}

async function addressFor(options: ServeOptions): Promise<Address> {
  const { BERTHAGE_URL, BERTHAGE_WORKER_TOKEN, BERTHAGE_TOKEN, BERTHAGE_ENVIRONMENT } = process.env;
  // A worker that Berthage started uses the token that it was given, whatever its options or its secrets say.
  if (BERTHAGE_URL && BERTHAGE_WORKER_TOKEN) return { url: BERTHAGE_URL, token: BERTHAGE_WORKER_TOKEN };

  const { url = BERTHAGE_URL, token = BERTHAGE_TOKEN, environment = BERTHAGE_ENVIRONMENT } = options;
  if (!url || !token) {
    throw new Error(
      'This program is a Berthage worker. Run "berthage dev" or "berthage deploy" in its folder, or set BERTHAGE_URL and BERTHAGE_TOKEN to host it yourself.',
    );
  }
  const request = { environment: environment || undefined, name: hostname().slice(0, 200) || undefined };
  return { url, token: (await new Connection({ url, token }).send('workerJoin', request)).token };
}
