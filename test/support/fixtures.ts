import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ProcessRuntime } from '@berthage/runtimes';
import supertest from 'supertest';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { findProcess } from '../../libs/runtimes/src/process/process-table';
import { Agent } from './agent';
import { Installation } from './installation';
import { OutsideWorld } from './outside-world';

/** One installation for a file or a `describe`. `options` may be a function, for what has to be started first. */
export function useInstallation(options) {
  const site = new Installation();
  beforeAll(async () => site.boot((typeof options === 'function' ? await options() : options) ?? {}));
  afterAll(() => site.dispose());
  return site;
}

/** A project for one test, with nothing deployed. */
export async function newAgent(site, options) {
  const world = await OutsideWorld.start();
  const agent = await Agent.create(site, world, options);
  onTestFinished(async () => {
    await agent.call('deleteProject', { query: { force: true } }).catch(() => undefined);
    world.close();
  });
  return { agent, world };
}

export async function deployedAgent(site, options) {
  const { agent, world } = await newAgent(site, options);
  const deployment = await agent.deploy();
  if (deployment.status !== 'active') throw new Error(`The agent did not start: ${JSON.stringify(deployment.error)}`);
  return { agent, world, deployment };
}

/** Plain HTTP, for what the typed client would not send. */
export function http(site, token = site.token) {
  return supertest.agent(site.url).auth(token, { type: 'bearer' });
}

export const endReasons = (run) => run.attempts.map(({ endReason }) => endReason);
export const charges = (run) => run.attempts.filter(({ charged }) => charged).length;

/** An orphan that has died is not alive, however long the host's init takes to reap it. */
export const isAlive = (pid) => findProcess(pid) !== undefined;

/** What this host can do. Tests of the kernel's own limits and of confinement run only where they can, and CI insists that they do. */
export const host = await (async () => {
  const dataDir = mkdtempSync(join(tmpdir(), 'berthage-probe-'));
  const runtime = new ProcessRuntime({ dataDir, enforcement: 'auto', sandbox: 'auto', firstWorkerUid: 2_000_000 });
  await runtime.close({ removeWorkers: true });
  rmSync(dataDir, { recursive: true });
  const [limits, confinement] = runtime.bootLines;
  const hasCgroups = limits.includes('cgroup-v');
  if (process.env.BERTHAGE_TEST_NEEDS_CGROUPS && !hasCgroups) throw new Error(`This host gives no cgroup. ${limits}`);
  return {
    hasCgroups,
    switchesUid: confinement.includes('a uid per project'),
    sandboxes: confinement.includes('bubblewrap;'),
  };
})();
