import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ProcessRuntime } from '@berthage/runtimes';
import supertest from 'supertest';
import { afterAll, beforeAll } from 'vitest';
import { findProcess } from '../../libs/runtimes/src/process/process-table';
import { Agent } from './agent';
import { onTestFinished } from './current-test';
import { Installation } from './installation';
import { OutsideWorld } from './outside-world';

/**
 * The installation that all files share. A test keeps to its own project or organization, and leaves alone what belongs to
 * everyone: the servers, the catalogue of sizes, the default plan, and other projects' rows.
 */
export function useSharedInstallation() {
  const site = new Installation();
  beforeAll(async () => {
    const answer = await fetch(process.env.TEST_SHARED_INSTALLATION_URL);
    if (!answer.ok) throw new Error(`The shared installation did not start: ${await answer.text()}`);
    site.connect(await answer.json());
  });
  afterAll(() => site.dispose());
  return site;
}

/**
 * A private installation for a file or a `describe`. Each of its servers takes seconds to start, so it is for tests that need
 * other settings or stop a server. `options` may be a function, for what has to be started first.
 */
export function useInstallation(options) {
  const site = new Installation();
  beforeAll(async () => site.boot((typeof options === 'function' ? await options() : options) ?? {}));
  afterAll(() => site.dispose());
  return site;
}

/** A project for one test, with nothing deployed. */
export async function newAgent(site, options) {
  const world = await OutsideWorld.start();
  onTestFinished(() => world.close());
  const agent = await Agent.create(site, world, options);
  onTestFinished(() => agent.call('deleteProject', { query: { force: true } }).catch(() => undefined));
  return { agent, world };
}

async function deployOrThrow(agent, files) {
  const deployment = await agent.deploy(files);
  if (deployment.status !== 'active') throw new Error(`The agent did not start: ${JSON.stringify(deployment.error)}`);
  return deployment;
}

export async function deployedAgent(site, options) {
  const { agent, world } = await newAgent(site, options);
  return { agent, world, deployment: await deployOrThrow(agent) };
}

/**
 * One deployed agent for the tests of a file that only submit runs to it, since a deploy costs seconds. The function that
 * this returns gives a test that agent, with an outside world of its own.
 */
export function useSharedAgent(site, { files, ...options } = {}) {
  let created, deployed;
  afterAll(() => created?.call('deleteProject', { query: { force: true } }));
  return async () => {
    await (deployed ??= Agent.create(site, undefined, options).then((agent) =>
      deployOrThrow((created = agent), files),
    ));
    const world = await OutsideWorld.start();
    onTestFinished(() => world.close());
    return { agent: new Agent({ ...created, world }), world };
  };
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
