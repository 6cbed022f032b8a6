import { Connection } from './connection.js';
import type { Workflow } from './definitions.js';
import { Worker } from './worker.js';

declare const BERTHAGE_VERSION: string;

const REGISTER_TIMEOUT_MS = 8000;

export interface ServeOptions {
  workflows: readonly Workflow[];
}

/** Runs these workflows until Berthage drains the worker, or it gets SIGTERM. Resolves once every run has been handed over. */
export async function serve({ workflows }: ServeOptions): Promise<void> {
  const byName = new Map(workflows.map((workflow) => [workflow.name, workflow]));
  if (byName.size === 0) throw new TypeError('serve() needs at least one workflow.');
  const repeated = workflows.find((workflow) => byName.get(workflow.name) !== workflow);
  if (repeated) throw new TypeError(`Two workflows are named ${repeated.name}.`);

  const { BERTHAGE_URL: url, BERTHAGE_WORKER_TOKEN: token } = process.env;
  if (!url || !token)
    throw new Error('This program is a Berthage worker, and Berthage starts it: run "berthage deploy" in its folder.');

  const connection = new Connection({ url, token });
  const registration = { protocol: 1 as const, sdk: `typescript/${BERTHAGE_VERSION}`, workflows: [...byName.keys()] };
  const worker = new Worker(
    { url, token },
    connection,
    await connection.send('workerRegister', registration, REGISTER_TIMEOUT_MS),
    byName,
  );
  const drain = (): void => worker.drain();
  process.on('SIGTERM', drain);
  await worker.work();
  process.off('SIGTERM', drain);
}
