import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { applyAdvice, echoes, runTogether } from '../support/advice';
import { deployedAgent, endReasons, host, http, newAgent, useInstallation } from '../support/fixtures';
import { unique } from '../support/installation';
import { does } from '../support/moves';
import { sourcesOf } from '../support/sizes';
import { times, until } from '../support/wait';

// These tests edit the catalogue of sizes or count the whole installation, and each sees the sizes that those before it added.
const site = useInstallation({ env: { BERTHAGE_MAX_MEMORY_RATIO: '5', BERTHAGE_ROLL_UP_EVERY_MS: '1000' } });
const newSize = (memoryMib) => site.call('createSize', { body: { name: `s-${unique()}`, cpuMillis: 250, memoryMib } });

describe('usage', () => {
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
      (await agent.workers('exited')).map((one) => [
        one.size.name,
        Date.parse(one.exitedAt) - Date.parse(one.createdAt),
      ]),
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
    expect((await agent.cli('usage')).stdout).toMatch(/production .* 9\.0\d +0\.00\n/);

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
    await Promise.all([echoes(ours.agent, 1), echoes(theirs.agent, 2)]);
    const stranger = (await site.addMember('other', 'viewer')).client;
    const { projectId } = theirs.agent;

    expect(await stranger.call('listUsage')).toMatchObject({
      items: [{ projectId }],
      total: { activity: { runs: 2 } },
    });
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
});

describe('advice', () => {
  test('takes an oversized environment down, with no kill, and says what that saves', async () => {
    await site.call('updateSize', { name: 'medium-2x', body: { priceMicrosPerHour: 160_000 } });
    const { agent, world } = await deployedAgent(site, { size: 'medium-2x', concurrency: 20 });
    const load = { runs: 120, mib: 4 };
    await runTogether(agent, world, { ...load, gate: 'first' });
    for (const name of ['micro', 'small-1x', 'small-2x'])
      await site.call('updateSize', { name, body: { priceMicrosPerHour: 40_000 } });

    const advice = await agent.call('getAdvice');
    expect(advice.findings).toContain('oversized');
    expect(advice.size.memoryMib).toBeLessThanOrEqual(1024);
    expect(advice.monthlyCostMicros.before).toBe(160_000 * 730);
    expect(advice.monthlyCostMicros.after).toBeLessThan(advice.monthlyCostMicros.before);
    expect((await agent.cli('worker-size advise')).stdout).toMatch(/Cost a month +116\.80 +[\d.]+ +saves/);

    await applyAdvice(agent, advice);
    expect((await agent.call('getQuota')).used).toEqual(advice.quota.after);
    const again = await runTogether(agent, world, { ...load, gate: 'second' });
    expect(new Set(again.flatMap(endReasons))).toEqual(new Set(['finished']));
    expect(again[0].attempts[0].size.name).toBe(advice.size.name);
  });

  test.runIf(host.hasCgroups)('diagnoses throttling by the kernel, which is recorded', async ({ skip }) => {
    await site.call('createSize', { body: { name: 'compute', cpuMillis: 4000, memoryMib: 8192 } });
    const { agent } = await deployedAgent(site);
    const [folder] = (await agent.run([does('shell', 'printf %s "$BERTHAGE_CPU_CGROUP_DIR"')])).output;
    skip(folder === '', 'this host gives no cpu controller');
    // No worker can pass the usual limit of 2 vCPU on a host of two cores, so this one's is lowered.
    const isV1 = !readFileSync(`${folder}/cpu.stat`, 'utf8').includes('usage_usec');
    writeFileSync(`${folder}/${isV1 ? 'cpu.cfs_quota_us' : 'cpu.max'}`, '5000');

    const [attempt] = (await agent.run([does('shell', 'i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done')])).attempts;
    expect(attempt.cpuMs).toBeGreaterThan(50);
    expect(attempt.throttledMs).toBeGreaterThan(attempt.cpuMs);
    const advice = await agent.call('getAdvice');
    expect(advice.findings).toContain('cpu_throttled');
    expect(advice.size.name).toBe('compute');
    await site.call('updateSize', { name: 'compute', body: { offered: false } });
  });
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

describe('the catalogue', () => {
  test('an edit changes no running worker, nor its replacement after a crash or a new secret, and the next deploy says that it picked it up', async () => {
    const { name } = await newSize(200);
    const { agent } = await deployedAgent(site, { size: name });
    await site.call('updateSize', { name, body: { memoryMib: 300 } });
    const [{ id }] = await agent.settlesAt(1);
    await agent.signal({ workerId: id });
    expect(
      (
        await until(
          () => agent.workers(),
          ([next]) => next && next.id !== id,
        )
      )[0].size.memoryMib,
    ).toBe(200);
    await agent.call('setProjectSecret', { name: 'KEY', body: { value: 'rotated' } });
    const [rotation] = (await agent.call('listDeployments')).items;
    expect(await agent.rollout(rotation.id)).toMatchObject({ reason: 'secrets', size: { memoryMib: 200 }, notes: [] });
    expect(await agent.deploy()).toMatchObject({
      size: { memoryMib: 300, memoryRequestMib: 300 },
      notes: [expect.stringContaining('has been edited')],
    });
  });

  test('a retired size stays where it is, goes nowhere new, and cannot be returned to', async () => {
    const { name } = await newSize(200);
    const { agent } = await newAgent(site, { size: null });
    await agent.call('setProjectSize', { body: { size: name } });
    await agent.deploy();
    await site.cli(`admin size retire ${name}`);

    expect((await agent.deploy()).size.name).toBe(name);
    expect((await agent.cli('worker-size show')).stdout).toMatch(/production .* project +\(no longer offered\)/);
    expect((await sourcesOf(agent)).staging).toBe('small-2x default');
    expect((await agent.in('staging').refusal('setEnvironmentSize', { body: { size: name } })).code).toBe(
      'SIZE_RETIRED',
    );
    await agent.resize('micro');
    expect((await agent.refusal('setEnvironmentSize', { body: { size: name } })).code).toBe('SIZE_RETIRED');
  });
});

test('on a very small size, replay reads a journal larger than the worker, a page at a time', async () => {
  await site.call('createSize', { body: { name: 'tiny', cpuMillis: 1000, memoryMib: 128 } });
  const { agent, world } = await deployedAgent(site, { size: 'tiny' });
  const moves = times(140, () => ({ name: 'large', does: 'returnText', amount: 1 << 20, described: true }));
  const runId = await agent.submit([...moves, { name: 'pause', gate: 'resume' }]);
  await agent.signal((await world.reached('pause'))[0]);
  await world.reached('pause', 2);
  world.open('resume');
  const run = await agent.ended(runId);
  expect([run.status, endReasons(run).length]).toEqual(['completed', 2]);
  expect(world.of('large')).toHaveLength(140);
});
