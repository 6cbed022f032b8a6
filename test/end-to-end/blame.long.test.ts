import { describe, expect, test } from 'vitest';
import { crowd, hog } from '../support/blame';
import { charges, deployedAgent, newAgent, useSharedInstallation } from '../support/fixtures';
import { AGENT_THAT_CANNOT_GROW, growingAgent, memoryRun } from '../support/growth';
import { times, until } from '../support/wait';

const site = useSharedInstallation();

describe('a hog among light runs', () => {
  test('is found among 100 in at most 12 kills', async () => {
    const { agent, world } = await deployedAgent(site, { concurrency: 100 });
    // Submitted first, the hog is in the first half each time, so that no halving is spared.
    const hogId = await agent.submit([hog({ gate: 'go' })]);
    const light = await Promise.all(
      times(99, () => agent.submit([{ name: 'light', gate: 'go', does: 'pause', amount: 700 }])),
    );
    await world.reached('light', 99);
    world.open('go');

    const failed = await agent.ended(hogId);
    expect(failed.attempts[0].runsOnWorker).toBe(100);
    expect((await agent.allEnded(light)).filter((run) => run.status !== 'completed' || charges(run) > 0)).toEqual([]);
    expect((await agent.workers('exited')).filter(({ exit }) => exit.verdict === 'oom').length).toBeLessThanOrEqual(12);
    expect(failed.error.code).toBe('WORKER_OOM_KILLED');
  });

  test('a crash is traced the same way', async () => {
    const { agent, world } = await deployedAgent(site);
    const { light, hogId } = await crowd({ agent, world }, 2, [{ name: 'crash', gate: 'go', does: 'segfault' }]);
    expect((await agent.ended(hogId)).error.code).toBe('WORKER_TERMINATED');
    expect((await agent.allEnded(light)).map((run) => [run.status, charges(run)])).toEqual(
      times(2, () => ['completed', 0]),
    );
  });

  test('is named by nobody if its call was not repeated, and the incident lists what was open', async () => {
    const { agent, world } = await deployedAgent(site);
    const { light, hogId } = await crowd({ agent, world }, 2, [hog({ gate: 'go', policy: 'default' })]);
    const { error } = await agent.ended(hogId);
    await agent.allEnded(light);
    expect(error.code).toBe('UNKNOWN_OUTCOME');
    const incident = await agent.call('getIncident', { incidentId: error.incidentId });
    expect(incident).toMatchObject({
      culpritRunId: null,
      deaths: [{ runsOnWorker: 3 }],
      unknownCalls: [{ runId: hogId }],
    });
    expect(incident.deaths[0].openSteps.map(({ name }) => name).sort()).toEqual(['hog', 'light', 'light']);
  });

  test('calls such a tool again only when alone', async () => {
    const { agent, world } = await deployedAgent(site);
    const { hogId } = await crowd({ agent, world }, 2, [
      hog({ gate: 'go', policy: 'default', catches: true }),
      hog({ policy: 'default' }),
    ]);
    const failed = await agent.ended(hogId);
    expect(failed.error.code).toBe('WORKER_OOM_KILLED');
    const secondCall = world.of('hog')[1];
    expect((await agent.workers('exited')).find(({ id }) => id === secondCall.workerId).role).toBe('side');
    expect(world.effects.filter(({ workerId }) => workerId === secondCall.workerId)).toHaveLength(1);
  });
});

test('a suspect makes no unsafe call while it shares a worker, and goes home once cleared', async () => {
  const { agent, world } = await deployedAgent(site);
  const moves = [
    { name: 'read', gate: 'go' },
    { name: 'write', policy: 'default' },
  ];
  const runs = await Promise.all(times(6, () => agent.submit(moves)));
  for (const runId of runs) await agent.journalShows(runId, 'running');
  await agent.signal(world.effects[0]);
  await world.reached('read', 7);
  world.open('go');

  expect((await agent.allEnded(runs)).map((run) => [run.status, charges(run)])).toEqual(
    times(6, () => ['completed', 0]),
  );
  const [main] = (await agent.workers()).filter(({ role }) => role === 'main');
  expect(world.of('write').map(({ workerId }) => workerId)).toEqual(times(6, () => main.id));
});

test('all the runs that an incident failed are retried together after a resize', async () => {
  const { agent, world } = await deployedAgent(site);
  const moves = [hog({ gate: 'go', amount: 260 })];
  const { light, hogId } = await crowd({ agent, world }, 1, moves, moves);
  const [first, second] = await agent.allEnded([hogId, ...light]);
  expect(second.error.incidentId).toBe(first.error.incidentId);

  await agent.resize('small-2x');
  const { runs } = JSON.parse((await agent.cli(`incidents retry ${first.error.incidentId} --json`)).stdout);
  expect((await agent.allEnded(runs.map(({ id }) => id))).map(({ status }) => status)).toEqual([
    'completed',
    'completed',
  ]);
  expect(await agent.call('retryIncident', { incidentId: first.error.incidentId, body: {} })).toMatchObject({
    runs: [],
    skipped: [{}, {}],
  });
});

describe('with escalation', () => {
  test('a hog that cannot grow completes on a larger side worker, uncharged, and the next such run is never killed', async () => {
    const { agent, world } = await newAgent(site);
    await agent.deploy(AGENT_THAT_CANNOT_GROW);
    expect((await agent.cli('worker-size escalate small-2x --env production')).code).toBe(0);
    const { light, hogId } = await crowd({ agent, world }, 9, [hog({ gate: 'go', amount: 600 })]);

    const first = await agent.ended(hogId);
    expect([first.status, charges(first)]).toEqual(['completed', 0]);
    expect(first.attempts.slice(-3).map(({ size }) => size.name)).toEqual(['micro', 'small-1x', 'small-2x']);
    expect((await agent.allEnded(light)).map(({ status }) => status)).toEqual(times(9, () => 'completed'));

    const next = await agent.submit([hog({ gate: 'again', amount: 600 })]);
    await agent.becomes(next, 'running');
    expect((await agent.call('getQuota')).used).toEqual({ cpuMillis: 2 * 250 + 750, memoryMib: 2 * 256 + 768 });
    world.open('again');
    expect((await agent.ended(next)).attempts).toMatchObject([{ endReason: 'finished', size: { name: 'small-2x' } }]);
    await until(
      () => agent.call('getQuota'),
      ({ used }) => used.memoryMib === 2 * 256,
    );
    expect((await agent.call('getEnvironment')).size.name).toBe('micro');
  });

  test('the budget is spent at the ceiling', async () => {
    const agent = await growingAgent(site, { ceiling: 'small-1x' });
    const run = await memoryRun(agent, 'hold', { mib: 600 });
    expect(run.attempts.map(({ size, charged }) => [size.name, charged])).toEqual(times(3, () => ['small-1x', true]));
    expect(run.error.message).toContain('on Small 1x');
    expect(run.error.fixes[0].command).toBe('berthage worker-size set small-2x --env production');
  });

  test('it is skipped when the quota has no room', async () => {
    const { agent } = await deployedAgent(site, { quota: { cpuMillis: 4000, memoryMib: 600 } });
    await agent.call('setEscalation', { body: { maxSize: 'small-2x' } });
    expect((await agent.run([hog()])).attempts.map(({ size }) => size.name)).toEqual(['micro', 'micro', 'micro']);
    expect((await agent.run([{ name: 'asks' }], { memoryMib: 400 })).attempts).toMatchObject([
      { size: { name: 'micro' } },
    ]);
  });

  test('a queued run goes back to the environment once that has grown as large', async () => {
    const { agent } = await deployedAgent(site);
    await agent.call('setEscalation', { body: { maxSize: 'small-1x' } });
    await agent.call('stopEnvironment');
    const runId = await agent.submit([hog({ amount: 600 })], { memoryMib: 400 });
    await agent.beginResize('small-2x');
    await agent.call('startEnvironment');
    expect((await agent.ended(runId)).attempts).toMatchObject([{ endReason: 'finished', size: { name: 'small-2x' } }]);
  });
});

test('a side worker gives up its place at a step boundary when a rollout has waited for it', async () => {
  const { agent, world } = await deployedAgent(site, { drainGraceMs: 300_000 });
  await agent.call('setEscalation', { body: { maxSize: 'small-2x' } });
  const runId = await agent.submit([{ name: 'long', gate: 'go' }, { name: 'next' }], { memoryMib: 1000 });
  const [{ workerId }] = await world.reached('long');
  const deploymentId = await agent.beginResize('small-1x');
  await until(
    () => agent.workers('draining'),
    (workers) => workers.some(({ id }) => id === workerId),
  );
  world.open('go');

  expect((await agent.rollout(deploymentId)).status).toBe('active');
  expect(await agent.ended(runId)).toMatchObject({ status: 'completed', output: [1, 2] });
  expect(await agent.mostWorkersAtOnce()).toBe(2);
});
