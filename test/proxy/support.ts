import { randomBytes } from 'node:crypto';
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { agentFolder } from '../support/agent';
import { customerAgent } from '../support/customer-hosted';

/** Above the 1 MiB that nginx allows by default. */
export const LARGE = 1_500_000;

/** An agent whose upload is large even when it is compressed. */
export const largeFolder = (site) => agentFolder(site, { 'weights.bin': randomBytes(LARGE) });

/** Starts a customer-hosted worker with `env`. `submit` starts a run that sends `size` characters in the place that `where` names. */
export async function largeWorker(site, language, env) {
  const files = Object.fromEntries(
    ['worker.js', 'worker.py'].map((name) => [name, readFileSync(`test/proxy/${name}`)]),
  );
  const { agent, folder, start } = await customerAgent(site, { files });
  if (language === 'Python') cpSync('libs/sdk/python/src/berthage', join(folder, 'berthage'), { recursive: true });
  const worker = start(env, language === 'Python' ? ['python3', 'worker.py'] : undefined);
  const submit = (where, size = LARGE) => agent.submit([], { workflow: 'large', input: { where, size } });
  return { agent, worker, submit };
}
