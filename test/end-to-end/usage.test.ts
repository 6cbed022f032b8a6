import { describe, expect, test } from 'vitest';
import { deployedAgent, http, newAgent, useInstallation } from '../support/fixtures';
import { times, until } from '../support/wait';

const site = useInstallation({ roles: ['api', 'controller'], env: { BERTHAGE_MAX_MEMORY_RATIO: '5' } });
const echo = async (agent) => agent.ended(await agent.submit([], { workflow: 'echo', input: 1 }));
const rolledUp = (environmentId, runs) =>
  until(
    () => site.sql('SELECT sum(runs) AS runs FROM usage_rollups WHERE environment_id = $1', [environmentId]),
    ([row]) => row.runs === runs,
  );

test('each run counts once, at once, and still when its record is gone', async () => {
  const { agent, world } = await deployedAgent(site);
  const slow = await agent.submit([
    { name: 'think', gate: 'go' },
    { name: 'ask', does: 'pause', amount: 300, policy: 'default' },
  ]);
  await world.reached('think');
  await Promise.all(times(30, () => echo(agent)));
  const { environmentId, activity } = await agent.call('getUsage');
  expect(activity).toMatchObject({ runs: 30, attempts: 30, killedAttempts: 0, toolMs: 0 });

  // The run that began first is still open when the cursor passes it.
  await rolledUp(environmentId, 30);
  world.open('go');
  const [attempt] = (await agent.ended(slow)).attempts;
  const fresh = await agent.call('getUsage');
  const script = fresh.workflows.find(({ workflow }) => workflow === 'script');
  expect(script.peaks).toMatchObject({ count: 1, maxMib: attempt.peakMemoryMib, p50Mib: attempt.peakMemoryMib });
  expect(script.activity.runMs).toBe(Date.parse(attempt.endedAt) - Date.parse(attempt.startedAt));
  expect(script.activity.toolMs).toBeGreaterThanOrEqual(299);
  expect(script.activity.stepMs).toBeGreaterThan(0);
  expect(script.activity.toolMs + script.activity.stepMs).toBeLessThanOrEqual(script.activity.runMs);
  expect(fresh.peaks.histogram.reduce((sum, { runs }) => sum + runs, 0)).toBe(31);
  expect(fresh.hourly.reduce((sum, hour) => sum + hour.activity.runs, 0)).toBe(31);

  await rolledUp(environmentId, 31);
  await site.sql('DELETE FROM attempts WHERE run_id IN (SELECT id FROM runs WHERE environment_id = $1)', [
    environmentId,
  ]);
  await site.sql('DELETE FROM runs WHERE environment_id = $1', [environmentId]);
  expect(await agent.call('getUsage')).toMatchObject({ activity: fresh.activity, peaks: fresh.peaks });
  expect((await agent.cli('usage --env production')).stdout).toMatch(/^echo +30 /m);
});

test('a run that is killed three times is one run, and three kills', async () => {
  const { agent } = await deployedAgent(site);
  await agent.run([{ name: 'hog', does: 'allocate', amount: 400 }]);
  const usage = await agent.call('getUsage');
  expect(usage).toMatchObject({ activity: { runs: 1, attempts: 3, killedAttempts: 3 }, workers: { kills: 3 } });
  expect(usage.peaks.histogram.at(-1)).toMatchObject({ runs: 1, killedRuns: 1 });
});

test('queue time is from submission to the first attempt', async () => {
  const { agent, world } = await deployedAgent(site, { concurrency: 1 });
  await agent.submit([{ name: 'first', gate: 'go', does: 'pause', amount: 300 }]);
  await world.reached('first');
  const waiting = await agent.submit([], { workflow: 'echo', input: 1 });
  world.open('go');
  const { createdAt, attempts } = await agent.ended(waiting);
  const { activity } = (await agent.call('getUsage')).workflows.find(({ workflow }) => workflow === 'echo');
  expect(activity.maxQueueMs).toBe(Date.parse(attempts[0].startedAt) - Date.parse(createdAt));
  expect(activity.meanQueueMs).toBeGreaterThanOrEqual(299);
});

test('size-hours and cost follow the workers’ lives, hour by hour, and outlive the environment', async () => {
  await site.call('createSize', {
    body: { name: 'priced', cpuMillis: 500, memoryMib: 2048, priceMicrosPerHour: 3_600_000 },
  });
  const { agent } = await deployedAgent(site, { size: 'priced' });
  await agent.resize('micro');
  await agent.call('stopEnvironment');
  await agent.settlesAt(0);
  const { id: environmentId } = await agent.call('getEnvironment');
  const lifeMs = Object.fromEntries(
    (await agent.workers('exited')).map((one) => [one.size.name, Date.parse(one.exitedAt) - Date.parse(one.createdAt)]),
  );
  // A worker from long before the first roll-up, as after an upgrade.
  await site.sql(
    `INSERT INTO workers (id, project_id, environment_id, size, role, status, token_hash, created_at, exited_at, exit, runs_at_exit)
     SELECT 'wrk_old', project_id, environment_id, size, role, status, 'old', now() - interval '150 min', now(), exit, 0
     FROM workers WHERE environment_id = $1 AND size->>'name' = 'priced'`,
    [environmentId],
  );
  const pricedMs = lifeMs.priced + 150 * 60_000;

  const { workers, hourly } = await agent.call('getUsage');
  expect(workers.costMicros).toBe(pricedMs);
  expect(workers.sizes).toMatchObject([
    { size: { name: 'priced' }, hours: expect.closeTo(pricedMs / 3_600_000, 5), costMicros: pricedMs },
    { size: { name: 'micro' }, hours: expect.closeTo(lifeMs.micro / 3_600_000, 5), costMicros: null },
  ]);
  expect(workers.memoryGibHours).toBeCloseTo((2 * pricedMs + lifeMs.micro / 4) / 3_600_000, 5);
  const query = { from: hourly[1].hour, to: hourly[2].hour };
  expect((await agent.call('getUsage', { query })).workers).toMatchObject({ workerHours: 1, costMicros: 3_600_000 });
  expect((await agent.cli('usage')).stdout).toMatch(/production .* 9\.0\d\n/);

  // Once its exit is long past, a worker's cursor is dropped, and it is not counted again.
  const cursors = () => site.sql("SELECT done FROM usage_cursors WHERE worker_id = 'wrk_old'");
  await until(cursors, ([cursor]) => cursor?.done);
  await site.sql("UPDATE workers SET exited_at = now() - interval '2 hours' WHERE id = 'wrk_old'");
  await until(cursors, ([cursor]) => cursor === undefined);
  expect((await agent.call('getUsage')).workers).toEqual(workers);

  await agent.call('deleteEnvironment');
  await site.sql('DELETE FROM environments WHERE id = $1', [environmentId]);
  const page = await site.call('listUsage', { query: { project: agent.projectId } });
  expect(page).toMatchObject({ items: [{ environment: 'production', workers }], total: { workers } });

  // Nor does an organization's bill shrink when a project's rows have gone.
  const { client } = await site.addMember('default', 'viewer');
  for (const table of ['environments', 'artifacts'])
    await site.sql(`DELETE FROM ${table} WHERE project_id = $1`, [agent.projectId]);
  await site.sql('DELETE FROM projects WHERE id = $1', [agent.projectId]);
  expect((await client.call('listUsage', { query: { project: agent.projectId } })).total.workers).toEqual(workers);
});

test('lists hold only what the caller may see, and an operator sees all usage', async () => {
  await site.call('createOrg', { body: { slug: 'other' } });
  const [ours, theirs] = [await deployedAgent(site), await deployedAgent(site, { org: 'other' })];
  await Promise.all([echo(ours.agent), echo(theirs.agent), echo(theirs.agent)]);
  const stranger = (await site.addMember('other', 'viewer')).client;
  const { projectId } = theirs.agent;

  expect(await stranger.call('listUsage')).toMatchObject({ items: [{ projectId }], total: { activity: { runs: 2 } } });
  expect((await stranger.call('listAdvice')).items).toMatchObject([{ projectId, peaks: { count: 2 } }]);
  for (const list of ['listUsage', 'listAdvice'])
    expect((await stranger.call(list, { query: { project: ours.agent.projectId } })).items).toEqual([]);

  const tokenFor = async (scope, environment) => {
    const { token } = await theirs.agent.call('createServiceToken', {
      body: { name: scope + environment, scopes: [scope], environment },
    });
    return site.clientFor(token);
  };
  for (const [scope, environment, count] of [
    ['read', 'production', 1],
    ['read', 'staging', 0],
    ['run', 'production', 0],
  ]) {
    const client = await tokenFor(scope, environment);
    for (const list of ['listUsage', 'listAdvice']) expect((await client.call(list)).items).toHaveLength(count);
  }

  const first = await site.call('listUsage', { query: { limit: 1 } });
  const second = await site.call('listUsage', { query: { limit: 1, cursor: first.nextCursor } });
  expect([...first.items, ...second.items]).toMatchObject([{ projectId }, { projectId: ours.agent.projectId }]);
  expect(first.total.activity.runs).toBeGreaterThanOrEqual(3);
});

describe('an estimate', () => {
  const nodeTypes = [{ name: 'big', cpuMillis: 8000, memoryMib: 30_720, count: 2 }];

  test('of the whole installation counts every running environment, and is for operators', async () => {
    await deployedAgent(site, { size: 'medium-2x', maxReplicas: 3 });
    await deployedAgent(site, { size: 'medium-2x', maxReplicas: 2 });
    await newAgent(site, { size: 'medium-1x' });
    const estimate = await site.call('estimateCapacity', { body: { nodeTypes } });
    expect(estimate).toMatchObject({
      pods: [
        { name: 'medium-2x', count: 7, qosClass: 'guaranteed' },
        { kind: 'control_plane' },
        { kind: 'control_plane' },
      ],
      grantedQuota: { cpuMillis: 48_000, memoryMib: 98_304 },
      nodeTypes: [{ nodes: 3, limitedBy: 'cpu', oversell: { cpu: 3.31, memory: 1.66 } }],
      cluster: { nodes: 2, fits: true, fitsAfterLoss: false },
    });
    const { stdout } = await site.cli('capacity estimate --installation --node big=2x8/30Gi --json');
    expect(JSON.parse(stdout)).toEqual(estimate);

    const viewer = (await site.addMember('default', 'viewer')).token;
    await http(site, viewer).post('/v1/capacity/estimates').send({ nodeTypes }).expect(403);
    const named = (size) => ({ nodeTypes, workers: [{ size, count: 4 }] });
    await http(site, viewer).post('/v1/capacity/estimates').send(named('micro')).expect(200);
    await http(site, viewer).post('/v1/capacity/estimates').send(named('huge')).expect(422);
  });

  test('places a burstable size by its request, while quota counts its ceiling', async () => {
    const body = { name: 'burst', cpuMillis: 250, memoryMib: 8192 };
    const refused = await site.cli('admin size create burst --cpu 250m --memory 8Gi --memory-request 1.5Gi');
    expect(refused).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/ratio of 5\.33, and the cap is 5.*1639 MiB/),
    });
    await site.call('createSize', { body: { ...body, memoryRequestMib: 1639 } });
    await http(site).patch('/v1/worker-sizes/burst').send({ memoryMib: 9000 }).expect(400);
    expect((await site.cli('worker-size list')).stdout).toMatch(/burst .* 8 GB +\(requests 1639 MiB\)/);

    const { stdout } = await site.cli('capacity estimate --workers 17xburst --node 8/30Gi --no-control-plane --json');
    expect(JSON.parse(stdout)).toMatchObject({
      pods: [{ count: 18, qosClass: 'burstable' }],
      nodeTypes: [{ nodes: 2 }],
    });
    const { agent } = await deployedAgent(site, { size: 'burst' });
    expect((await agent.call('getQuota')).used.memoryMib).toBe(2 * 8192);
  });
});

describe('on the embedded database', () => {
  const embedded = useInstallation({ embedded: true });

  test('usage, samples and advice work the same', async () => {
    const { agent } = await deployedAgent(embedded);
    await Promise.all(times(3, () => echo(agent)));
    await until(async () => (await agent.call('getWorkerSamples')).workers[0].samples.length > 1);
    expect((await agent.call('getUsage')).activity.runs).toBe(3);
    expect((await agent.call('getAdvice')).peaks.count).toBe(3);
  });
});
