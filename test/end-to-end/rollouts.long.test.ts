import { describe, expect, test } from 'vitest';
import { version } from '../support/agent';
import { charges, deployedAgent, endReasons, newAgent, useSharedInstallation } from '../support/fixtures';
import { withRunOnOldCode } from '../support/old-code';
import { times, until } from '../support/wait';

const site = useSharedInstallation();
const NEEDS_300_MIB = version({
  atStartUp:
    'async () => { globalThis.kept = Buffer.alloc(300 << 20, 1); await new Promise((go) => setTimeout(go, 300)); }',
});
const sizesOf = (workers) => workers.map(({ size }) => size.name);

test('200 runs live through five resizes and a deploy: none fails, is charged, repeats a step or leaves a call unknown', async () => {
  const { agent, world } = await deployedAgent(site, { concurrency: 200, drainGraceMs: 60_000 });
  const policies = [undefined, 'default', 'idempotent_retry', 'hold', 'default', undefined];
  const moves = policies.map((policy, at) => ({ name: `step-${at}`, gate: `gate-${at}`, policy }));
  const runIds = await Promise.all(times(200, () => agent.submit(moves)));

  const changes = ['small-1x', 'small-2x', 'small-1x', undefined, 'small-2x', 'small-1x'];
  for (const [at, size] of changes.entries()) {
    // Every run is inside a call when the old workers begin to drain.
    await world.reached(`step-${at}`, 200);
    const busy = new Set(world.of(`step-${at}`).map(({ workerId }) => workerId));
    const rollout = size ? agent.resize(size) : agent.deploy(version({ prefix: 'new-' }));
    await until(
      () => agent.workers('draining'),
      (workers) => workers.some(({ id }) => busy.has(id)),
    );
    world.open(`gate-${at}`);
    expect((await rollout).status).toBe('active');
  }

  const runs = await agent.allEnded(runIds);
  expect(runs.filter((run) => run.status !== 'completed' || charges(run) > 0)).toEqual([]);
  expect(new Set(runs.flatMap(endReasons))).toEqual(new Set(['planned', 'finished']));
  expect(world.effects).toHaveLength(200 * moves.length);
  expect(runs.flatMap(({ output }) => output).sort((a, b) => a - b)).toEqual(world.effects.map(({ number }) => number));
  expect(await agent.mostWorkersAtOnce()).toBe(2);
});

test('three workers are resized one at a time under a stream of runs, and no step runs twice', async () => {
  const { agent, world } = await deployedAgent(site, { minReplicas: 3, maxReplicas: 3, drainGraceMs: 60_000 });
  const moves = [undefined, 'default', 'idempotent_retry'].map((policy, at) => ({
    name: `step-${at}`,
    policy,
    does: 'pause',
    amount: 200,
  }));
  const runs = [];
  let isResized = false;
  const load = times(12, async () => {
    while (!isResized) runs.push(await agent.run(moves));
  });
  await world.reached('step-1', 12);
  const rollout = await agent.resize('small-1x');
  isResized = true;
  await Promise.all(load);

  expect(rollout.status).toBe('active');
  expect(runs.filter(({ status }) => status !== 'completed')).toEqual([]);
  expect(runs.flatMap(endReasons)).toContain('planned');
  expect(world.effects).toHaveLength(runs.length * moves.length);
  expect(await agent.mostWorkersAtOnce()).toBe(4);
});

describe('a rollout that cannot boot', () => {
  test('leaves the old worker serving, names memory, and puts the setting back; an experiment on it fails with the cause', async () => {
    const { agent } = await newAgent(site, { size: 'small-1x' });
    const first = await agent.deploy(NEEDS_300_MIB);
    const [old] = await agent.settlesAt(1);

    const { code, stdout } = await agent.cli('worker-size set micro --env production --yes --watch');
    expect(code).toBe(1);
    expect(stdout).toMatch(/Status: failed[^]*ran out of memory at start-up/);
    expect(await agent.call('getEnvironment')).toMatchObject({
      size: { name: 'small-1x' },
      sizeSource: 'environment',
      deploymentId: first.id,
    });
    expect((await agent.run([{ name: 'still' }])).attempts).toMatchObject([{ workerId: old.id }]);

    const [{ id: deploymentId }] = (await agent.call('listDeployments')).items;
    const { runs } = await agent.call('startExperiment', { deploymentId, body: { workflow: 'echo', inputs: [1] } });
    expect((await agent.ended(runs[0].id)).error.message).toContain('failed at start-up 3 times on Micro');

    expect((await agent.resize('small-2x')).status).toBe('active');
    expect(sizesOf(await agent.settlesAt(1))).toEqual(['small-2x']);
  });

  test('under a new project default leaves that, and pins the environment', async () => {
    const { agent } = await newAgent(site, { size: null });
    await agent.deploy(NEEDS_300_MIB);
    const { changes } = await agent.call('setProjectSize', { body: { size: 'micro' } });
    expect((await agent.rollout(changes.find(({ deploymentId }) => deploymentId).deploymentId)).status).toBe('failed');
    const settings = await agent.call('getSizeSettings');
    expect(settings.default.name).toBe('micro');
    expect(settings.environments.map(({ size, source }) => `${size.name} ${source}`)).toEqual([
      'micro project',
      'micro project',
      'small-2x environment',
    ]);
  });
});

describe('a draining worker', () => {
  test('is stopped after the short grace, which spends no budget and opens no incident', async () => {
    const { agent, world } = await deployedAgent(site, { drainGraceMs: 100 });
    const runId = await agent.submit([{ name: 'slow', gate: 'go' }]);
    await world.reached('slow');
    await agent.resize('small-1x');
    await world.reached('slow', 2);
    world.open('go');
    const run = await agent.ended(runId);
    expect([run.status, endReasons(run), charges(run)]).toEqual(['completed', ['planned', 'finished'], 0]);
    expect((await site.call('listIncidents', { query: { project: agent.projectId } })).items).toEqual([]);
  });

  test('is stopped regardless after the long grace, which one rollout can shorten', async () => {
    const { agent, world } = await deployedAgent(site);
    const runId = await agent.submit([{ name: 'pay', gate: 'never', policy: 'default' }]);
    await world.reached('pay');
    await agent.cli('worker-size set small-1x --env production --yes --drain-timeout 100ms');
    const run = await agent.ended(runId);
    expect([run.error.code, endReasons(run)[0], charges(run)]).toEqual(['UNKNOWN_OUTCOME', 'planned', 0]);
    expect(await agent.call('getIncident', { incidentId: run.error.incidentId })).toMatchObject({
      verdict: 'planned',
      fixes: [],
      culpritRunId: null,
    });
  });
});

test('quota for max + 1 workers is needed, and is enough even with slow drains', async () => {
  const { agent, world } = await deployedAgent(site, {
    minReplicas: 2,
    maxReplicas: 2,
    concurrency: 1,
    drainGraceMs: 500,
  });
  await agent.call('setQuota', { body: { cpuMillis: 4000, memoryMib: 2 * 512 } });
  expect(await agent.refusal('setEnvironmentSize', { body: { size: 'small-1x' } })).toMatchObject({
    code: 'QUOTA_EXCEEDED',
    needed: { memoryMib: 1536 },
    quota: { memoryMib: 1024 },
  });

  await agent.call('setQuota', { body: { cpuMillis: 4000, memoryMib: 3 * 512 } });
  await Promise.all(times(2, () => agent.submit([{ name: 'slow', gate: 'never' }])));
  await world.reached('slow', 2);
  expect((await agent.resize('small-1x')).status).toBe('active');
  expect(sizesOf(await agent.settlesAt(2))).toEqual(['small-1x', 'small-1x']);
  expect(await agent.mostWorkersAtOnce()).toBe(3);
});

test('large, small and large again in mid-rollout converges on large', async () => {
  const { agent } = await deployedAgent(site, {
    minReplicas: 2,
    maxReplicas: 2,
    quota: { cpuMillis: 3000, memoryMib: 3072 },
  });
  const ids = [];
  for (const size of ['small-2x', 'small-1x', 'small-2x']) ids.push(await agent.beginResize(size));
  expect((await agent.rollout(ids[2])).status).toBe('active');
  expect((await agent.rollout(ids[1])).status).toBe('superseded');
  expect(sizesOf(await agent.settlesAt(2))).toEqual(['small-2x', 'small-2x']);
  expect(await agent.mostWorkersAtOnce()).toBeLessThanOrEqual(3);
});

describe('after a deploy of new code', () => {
  test('retiring the old code fails a run that has begun, and a retry can choose either code', async () => {
    const { agent, world, runId, old, next } = await withRunOnOldCode(site);
    expect((await agent.refusal('retireDeployment', { deploymentId: next.id })).code).toBe('INVALID_STATE');
    expect((await agent.cli(`deployment retire ${old.id} --yes`)).stdout).toContain('failed 1 run');
    expect((await agent.ended(runId)).error.code).toBe('ARTIFACT_RETIRED');
    await agent.settlesAt(1);

    world.open('go');
    expect((await agent.retry(runId, { artifact: 'original' })).status).toBe('completed');
    expect((await agent.retry(runId, { fromStart: true })).attempts).toMatchObject([
      { artifactId: next.artifactId, endReason: 'finished' },
    ]);
  });

  test('such a run fails with the cause if its code cannot start at the present size', async () => {
    const { agent, world } = await newAgent(site, { size: 'small-1x', drainGraceMs: 0 });
    await agent.deploy(NEEDS_300_MIB);
    const runId = await agent.submit([{ name: 'first' }, { name: 'second', gate: 'never' }]);
    await world.reached('second');
    await agent.call('stopEnvironment');
    await agent.beginResize('micro');
    await agent.deploy();
    expect((await agent.ended(runId)).error).toMatchObject({
      code: 'WORKER_OOM_KILLED',
      message: expect.stringContaining('failed at start-up 3 times on Micro'),
      fixes: [{ command: 'berthage worker-size set small-1x --env production' }],
    });
  });

  test('the day of such a run begins with the deploy, not with an earlier stop', async () => {
    const { agent, world, deployment: old } = await deployedAgent(site, { drainGraceMs: 0 });
    const runId = await agent.submit([{ name: 'first' }, { name: 'second', gate: 'go' }]);
    await world.reached('second');
    await agent.call('stopEnvironment');
    await agent.settlesAt(0);
    await site.sql("UPDATE deployments SET ended_at = now() - interval '3 days' WHERE id = $1", [old.id]);
    await site.sql("UPDATE runs SET created_at = now() - interval '4 days' WHERE id = $1", [runId]);
    await agent.deploy(version({ prefix: 'renamed-' }));
    world.open('go');
    expect((await agent.ended(runId)).status).toBe('completed');
  });

  test('such a run fails by itself after a day', async () => {
    const { agent, runId, old } = await withRunOnOldCode(site);
    await site.sql("UPDATE deployments SET ended_at = now() - interval '25 hours' WHERE id = $1", [old.id]);
    await site.sql("UPDATE runs SET created_at = now() - interval '26 hours' WHERE id = $1", [runId]);
    expect((await agent.ended(runId)).error.code).toBe('ARTIFACT_RETIRED');
  });
});

test('a worker that dies holding no run is replaced after a back-off that grows', async () => {
  const { agent } = await deployedAgent(site);
  const pauses = [];
  for (let death = 0; death < 3; death++) {
    const [{ id }] = await agent.settlesAt(1);
    await agent.signal({ workerId: id });
    const [next] = await until(
      () => agent.workers(),
      ([worker]) => worker && worker.id !== id,
    );
    pauses.push(Date.parse(next.createdAt) - Date.parse((await agent.workers('exited'))[0].exitedAt));
  }
  expect(pauses.map((pause, at) => pause >= 250 * 2 ** at)).toEqual([true, true, true]);
});
