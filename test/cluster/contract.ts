import { expect, onTestFinished, test } from 'vitest';
import { version } from '../support/agent';
import { charges, endReasons, newAgent } from '../support/fixtures';
import { endsOf, MEMORY_AGENT, setCeiling, submitMemoryRun } from '../support/growth';
import { until } from '../support/wait';
import { NODE_IMAGE, REGISTRY } from './guest';

export const CONTRACT_SETTINGS = { BERTHAGE_SCRATCH_MIB: '32', BERTHAGE_SHRINK_AFTER_MS: '5000' };

/** Under the default policy a step that kills its worker is not repeated, which keeps these to one kill each. */
const once = (does, amount) => ({ name: does, does, amount, policy: 'default' });
const shell = (amount) => ({ name: 'shell', does: 'shell', amount });

/** An agent whose outside world the guest can reach. With no minimum, it has a worker only while it is needed. */
export async function agentIn({ site, guest }, options) {
  const { agent, world } = await newAgent(site, { minReplicas: 0, ...options });
  world.url = guest.expose('world', world.url);
  // A slow guest would send its next call down a connection that has just been closed.
  world.server.keepAliveTimeout = 0;
  return { agent, world };
}

async function deployedIn(place, options, files) {
  const { agent, world } = await agentIn(place, options);
  expect(await agent.deploy(files)).toMatchObject({ error: null, status: 'active' });
  return { agent, world };
}

export async function firstExit(agent) {
  return (
    await until(
      () => agent.workers('exited'),
      ({ length }) => length > 0,
    )
  ).at(-1).exit;
}

const logsOf = async (agent) => (await agent.call('listEnvironmentLogs')).items.map(({ text }) => text);

/** A kill, the resize that its error proposes, and the same run's completion. */
export async function playStory(agent, search, output) {
  const killed = await search();
  expect([endReasons(killed), killed.error.code]).toEqual([['oom', 'oom', 'oom'], 'WORKER_OOM_KILLED']);
  const resized = await agent.cli(`${killed.error.fixes[0].command.replace('berthage ', '')} --yes --watch`);
  expect(resized).toMatchObject({ code: 0 });
  const completed = await agent.retry(killed.id);
  expect(completed).toMatchObject({ status: 'completed', output, attempts: [{ size: { name: 'small-1x' } }] });
  expect(completed.attempts[0].peakMemoryMib).toBeGreaterThan(300);
}

/**
 * What every runtime must do, seen through the API. `place` has the installation, the name of its enforcement,
 * the share of its limit at which a worker grows, and two ways to ask the runtime itself about a worker: `remainsOf`, which lists what it still holds, and `hasEnded`.
 */
export function runtimeContract(place) {
  test('the main story: a kill at the ceiling, a resize, completion', async () => {
    const { agent } = await deployedIn(place);
    await playStory(agent, () => agent.run([{ name: 'search', does: 'allocate', amount: 300 }]), [300]);
  });

  test('memory: a worker grows in place, and the test prints the rate that this keeps up with', async () => {
    const { agent } = await agentIn(place, { minReplicas: 1, maxReplicas: 1 });
    await setCeiling(agent, 'small-1x');
    expect(await agent.deploy()).toMatchObject({ error: null, status: 'active' });
    const run = await agent.run([once('outgrow', place.growsAtShare)]);
    expect(endsOf(run)).toEqual(['finished on small-1x']);
    const { waitedMs, headroomMib } = run.output[0];
    const rate = ((1000 * headroomMib) / waitedMs).toFixed(0);
    console.log(
      `${place.enforcement}: grown after ${waitedMs.toFixed(0)} ms, in which ${headroomMib.toFixed(0)} MiB last at ${rate} MiB a second`,
    );

    // The worker shrinks or is replaced.
    await until(
      () => agent.call('getQuota'),
      ({ used }) => used.memoryMib === 2 * 256,
    );
  });

  test('memory: the autopsy of a kill has the cause, the run and the site', async () => {
    const { agent } = await deployedIn(place, {}, MEMORY_AGENT.typescript);
    const runId = await submitMemoryRun(agent, 'hold', { mib: 400, mibPerSecond: 20 });
    const { id: incidentId } = await until(
      async () => (await agent.call('listIncidents', { query: { project: agent.projectId } })).items[0],
    );
    const { cause, autopsy } = await agent.call('getIncident', { incidentId });
    expect({ cause, run: autopsy?.runs[0], site: autopsy?.sites[0] }).toMatchObject({
      cause: 'one_run',
      run: { runId, stepName: 'hold' },
      site: { function: 'allocateBuffers', file: 'worker.js' },
    });
  });

  test('the limits are real, secrets arrive, an install runs, and a killed child is oom', async () => {
    const { agent } = await agentIn(place, { size: 'small-1x' });
    const secret = `a "$(secret)" $HOME\nof two lines`;
    await agent.call('setEnvironmentSecret', { name: 'TOKEN', body: { value: secret } });
    const manifest = {
      'berthage.yaml': 'command: node worker.js\ninstall: echo installing; echo "$((6 * 7))" > answer\n',
    };
    expect(await agent.deploy(manifest)).toMatchObject({ error: null, status: 'active' });
    expect(await logsOf(agent)).toContain('installing');

    const { output } = await agent.run([
      shell('cd $BERTHAGE_CGROUP_DIR; cat memory.max memory.swap.max cpu.max; echo 1G > memory.max || echo refused'),
      shell('cat answer; id -u'),
      { name: 'env', does: 'environment' },
    ]);
    expect(output[0]).toMatch(/^536870912\n0\n[12]00000 100000\n.*refused\n$/s);
    expect(output[1]).toMatch(/^42\n[1-9]\d*\n$/);
    expect(output[2].TOKEN).toBe(secret);
    expect(JSON.stringify(output[2])).not.toMatch(/postgres:|redis:/);
    const [worker] = await until(
      () => agent.workers(),
      ([first]) => first?.workingSetMib > 0,
    );
    expect(worker.enforcement).toBe(place.enforcement);

    expect(endReasons(await agent.run([once('childAllocates', 600)]))[0]).toBe('oom');
  });

  test.each([
    [
      'a plain exit 137 is a crash, unless the runtime can miss a kill for memory',
      [once('exit', 137)],
      { verdict: place.enforcement === 'kubernetes' ? 'oom_suspected' : 'crashed', exitCode: 137 },
    ],
    [
      'a full scratch disk stops the worker',
      [shell('dd if=/dev/zero of=$TMPDIR/file bs=1M count=40'), { name: 'wait', gate: 'never' }],
      { verdict: 'crashed', evidence: 'it filled its scratch disk of 32 MiB' },
    ],
  ])('%s', async (_, moves, exit) => {
    const { agent } = await deployedIn(place);
    await agent.submit(moves);
    expect(await firstExit(agent)).toMatchObject(exit);
  });

  test('a drain lets a call finish, a kill past the grace is planned, and nothing is left', async () => {
    const { agent, world } = await deployedIn(place, { drainGraceMs: 0 });
    const runId = await agent.submit([{ name: 'charge', policy: 'default', gate: 'charge' }]);
    await agent.submit([{ name: 'slow', gate: 'never' }]);
    const [[{ workerId }]] = [await world.reached('charge'), await world.reached('slow')];
    expect(await place.remainsOf(workerId)).not.toBe('');
    await agent.call('stopEnvironment');
    await until(async () => (await agent.workers('draining')).length === 1);
    world.open('charge');

    expect(await firstExit(agent)).toMatchObject({
      verdict: 'planned',
      signal: expect.stringMatching(/SIGKILL|SIGTERM/),
    });
    expect((await agent.steps(runId))[0].status).toBe('completed');
    expect(charges(await agent.get(runId))).toBe(0);
    await until(async () => (await place.remainsOf(workerId)) === '');
  });

  test('a new controller adopts workers with their logs, learns of an exit that it missed, and removes orphans', async () => {
    const { site } = place;
    const { agent, world } = await deployedIn(
      place,
      { minReplicas: 3, maxReplicas: 3, concurrency: 1 },
      version({ atStartUp: `() => console.log('hello')` }),
    );
    const kept = await agent.submit([
      { name: 'kept', gate: 'away', does: 'print', amount: 'while away' },
      { name: 'last', gate: 'back' },
    ]);
    const dies = await agent.submit([{ ...once('allocate', 300), gate: 'away' }]);
    const busy = [...(await world.reached('kept')), ...(await world.reached('allocate'))].map(
      ({ workerId }) => workerId,
    );
    const orphan = (await agent.workers()).find(({ id }) => !busy.includes(id));
    await until(async () => (await logsOf(agent)).length === 3);
    await agent.call('updateEnvironment', { body: { minReplicas: 2, maxReplicas: 3 } });

    await site.controller.kill();
    onTestFinished(() => world.open('back'));
    await site.sql('DELETE FROM workers WHERE id = $1', [orphan.id]);
    world.open('away');
    await world.reached('last');
    await until(() => place.hasEnded(busy[1]));
    await site.controller.start();

    expect(endReasons(await agent.ended(dies))[0]).toBe('oom');
    world.open('back');
    expect((await agent.ended(kept)).attempts).toMatchObject([{ workerId: busy[0], endReason: 'finished' }]);
    const linesOf = async () =>
      (await agent.call('listEnvironmentLogs', { query: { workerId: busy[0] } })).items.map(({ text }) => text);
    expect(await until(linesOf, ({ length }) => length > 1)).toEqual(['hello', 'while away']);
    expect((await agent.call('listRunLogs', { runId: kept })).items).toMatchObject([
      { stepId: '0', text: 'while away' },
    ]);
    await until(async () => (await place.remainsOf(orphan.id)) === '');
  });
}

/** What Docker and Kubernetes add. */
export function imageContract(place) {
  test("a tenant's image runs its own entrypoint, and one that cannot be pulled fails the deployment", async () => {
    const { agent } = await agentIn(place);
    const errorOf = async (image) =>
      JSON.parse((await agent.cli(`deploy --env production --json --image ${image}`)).stdout).error;
    expect(await errorOf(NODE_IMAGE)).toMatchObject({
      message: expect.stringContaining('exited with code 7'),
      lastLogLines: ['from its own entrypoint'],
    });
    const missing = `${REGISTRY}/missing:1`;
    expect(await errorOf(missing)).toMatchObject({
      code: 'START_REFUSED',
      message: expect.stringContaining(`the image ${missing} could not be pulled`),
    });
  });
}
