import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { childOf } from '../../libs/runtimes/src/process/cgroups/locate';
import { scrape } from '../operations/support';
import { cgroupOf } from '../support/cgroups';
import { expectConfined, shell } from '../support/confinement';
import { deployedAgent, host, http, newAgent, useInstallation } from '../support/fixtures';
import { expectScratchLimit } from '../support/host-guard';
import { unique } from '../support/installation';
import { loopbackServer } from '../support/loopback-server';
import { scriptedWorkers } from '../support/scripted-worker';
import { times, until } from '../support/wait';

const site = useInstallation({
  env: {
    BERTHAGE_MAX_JOURNAL_BYTES: '10000',
    BERTHAGE_MAX_JOURNAL_STEPS: '10',
    BERTHAGE_MAX_QUEUED_RUNS: '3',
    BERTHAGE_MAX_EVENT_STREAMS: '1',
    BERTHAGE_MAX_ENVIRONMENTS: '4',
    BERTHAGE_MAX_WORKER_PROCESSES: '64',
    BERTHAGE_MAX_LOG_LINES: '100',
    BERTHAGE_SCRATCH_MIB: '16',
  },
});
const newSize = (memoryMib) => site.call('createSize', { body: { name: `s-${unique()}`, cpuMillis: 250, memoryMib } });

test.each([
  ['bytes', (share) => ['x'.repeat(10_000 * share), 1], '9.8 KiB'],
  ['steps', (share) => times(10 * share, () => 1), '10 steps'],
])('a journal warns at 80% of its %s, and fails its run past them', async (_, resultsFor, limit) => {
  const { agent, worker } = await scriptedWorkers(site);
  const runWith = async (share) => {
    const runId = await agent.submit([]);
    await worker.play(resultsFor(share));
    return agent.ended(runId);
  };
  expect(await runWith(0.7)).toMatchObject({ status: 'completed', warnings: [] });
  expect(await runWith(0.8)).toMatchObject({
    status: 'completed',
    warnings: [expect.stringContaining(limit)],
  });
  expect((await runWith(1.2)).error).toMatchObject({
    code: 'JOURNAL_TOO_LARGE',
    message: expect.stringContaining(limit),
  });
});

test('a full queue turns new runs away, but not a repeat, and says when to come back', async () => {
  const { agent } = await scriptedWorkers(site);
  const keyed = () => http(site).post(`${agent.path}/runs`).set('idempotency-key', 'once').send({ workflow: 'echo' });
  const { id } = (await keyed()).body;
  for (let run = 0; run < 2; run++) await agent.submit([]);
  expect((await keyed().expect(202)).body.id).toBe(id);
  const { body } = await http(site)
    .post(`${agent.path}/runs`)
    .send({ workflow: 'echo' })
    .expect(429)
    .expect('retry-after', '1');
  expect(body.detail).toContain('limit of 3 queued runs');
});

test('waiting runs count toward the queue limit, and past 10,000 they are no longer counted one by one', async () => {
  const { agent } = await scriptedWorkers(site, 1, {}, [{ features: ['waits'], workflows: [] }]);
  const startAt = new Date(Date.now() + 86_400_000).toISOString();
  const [runId] = await Promise.all(times(3, () => agent.submit([], { startAt })));
  const waiting = async () => (await scrape(site, site.token))['berthage_runs{status="waiting"}'];
  await until(waiting, (count) => count === 3);

  await site.sql(
    `INSERT INTO runs (id, project_id, environment_id, workflow, status, waiting_for, timeout_ms, deadline_at, created_by)
     SELECT id || n, project_id, environment_id, workflow, status, waiting_for, timeout_ms, deadline_at, created_by
     FROM runs, generate_series(1, 10047) n WHERE id = $1`,
    [runId],
  );
  await site.sql('ANALYZE runs');
  await until(waiting, (count) => count === 10_050);
  expect((await agent.call('getBacklog')).environments.at(-1)).toMatchObject({
    waiting: 10_000,
    isWaitingCapped: true,
  });
  expect((await agent.refusal('submitRun', { body: { workflow: 'echo' } })).detail).toContain('Waiting runs count');
  await site.sql(`DELETE FROM runs WHERE status = 'waiting'`);
});

test('an event stream past the limit is refused until another has closed', async () => {
  const { agent } = await scriptedWorkers(site);
  const runId = await agent.submit([]);
  const follow = () =>
    fetch(`${site.url}/v1/runs/${runId}/events`, { headers: { authorization: `Bearer ${site.token}` } });
  const first = await follow();
  expect(await (await follow()).json()).toMatchObject({
    status: 429,
    detail: expect.stringContaining('1 event stream'),
  });
  await first.body.cancel();
  await (await until(follow, ({ ok }) => ok)).body.cancel();
});

test('one environment too many is a limit, not a quota', async () => {
  const { agent } = await newAgent(site);
  await agent.call('createEnvironment', { body: { name: 'fourth' } });
  expect((await agent.refusal('createEnvironment', { body: { name: 'fifth' } })).code).toBe('LIMIT_REACHED');
});

test("a plan sets each project's quota, and caps their number", async () => {
  for (const command of [
    'admin plan set tiny --cpu 1 --memory 1GB --max-projects 1',
    'admin org create small',
    'admin org update small --plan tiny',
  ]) {
    expect((await site.cli(command)).code).toBe(0);
  }
  expect(await site.cli('admin org update small --plan huge')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('there is no plan huge'),
  });
  expect((await site.cli('project create small/one')).stdout).toContain('1 vCPU, 1 GB');
  expect(await site.cli('project create small/two')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('allows small 1 project'),
  });
  expect(JSON.parse((await site.cli('project create small/two --json')).stdout)).toMatchObject({
    code: 'QUOTA_EXCEEDED',
    quota: { projects: 1 },
    needed: { projects: 2 },
  });
});

test('a price can be large, for a currency whose unit is small', async () => {
  const { name } = await newSize(200);
  await site.call('updateSize', { name, body: { priceMicrosPerHour: 50_000_000_000 } });
  expect(await site.call('updateSize', { name, body: { label: 'Priced' } })).toMatchObject({
    priceMicrosPerHour: 50_000_000_000,
  });
});

test.runIf(host.hasCgroups)(
  "a worker is in a cgroup of its own beneath the server's, with its size as the limits",
  async () => {
    const { agent } = await deployedAgent(site, { size: 'small-1x' });
    const [{ id, pid, enforcement }] = await agent.settlesAt(1);
    const { version: cgroupVersion, folders } = cgroupOf(pid);
    const read = (controller, file) => readFileSync(join(folders[controller], file), 'utf8').trim();
    const limits =
      cgroupVersion === 1
        ? [read('memory', 'memory.limit_in_bytes'), read('cpu', 'cpu.shares'), read('cpu', 'cpu.cfs_quota_us')]
        : [read('memory', 'memory.max'), read('cpu', 'cpu.weight'), read('cpu', 'cpu.max').split(' ')[0]];
    expect([enforcement, ...limits]).toEqual([
      `cgroup-v${cgroupVersion}`,
      '536870912',
      cgroupVersion === 1 ? '512' : '50',
      '200000',
    ]);
    expect(folders).toEqual(childOf(cgroupOf('self'), `${/berthage-\w+/.exec(folders.memory)[0]}/${id}`).folders);

    expect(await shell(agent, 'for n in $(seq 100); do sleep 1 & done')).toMatch(/fork/i);
    await agent.call('stopEnvironment');
    await until(() => Object.values(folders).every((folder) => !existsSync(folder)));
  },
);

test('logs are bounded: the newest lines stay', async () => {
  const { agent } = await deployedAgent(site);
  await agent.run([{ name: 'flood', does: 'print', amount: times(5000, (at) => `line ${at}`).join('\n') }]);
  const { items } = await until(
    () => agent.call('listEnvironmentLogs', { query: { limit: 1000 } }),
    (logs) => logs.items.at(-1)?.text === 'line 4999',
  );
  expect(items.length).toBeLessThanOrEqual(110);
});

test('a worker that fills its scratch disk is stopped, and no other is', () => expectScratchLimit(site));

test.runIf(host.sandboxes)(
  "with bubblewrap, a worker cannot read the data folder or another project's code, change its own, or raise its limit",
  () => expectConfined(site),
);

test('by default, neither a webhook nor a serverless call reaches loopback, by address or by name', async () => {
  let connections = 0;
  const { port } = new URL(
    await loopbackServer(
      (_, response) => response.end(),
      () => connections++,
    ),
  );
  const { agent: managed } = await newAgent(site);
  await managed.call('createEnvironment', { body: { name: 'own', hosting: 'serverless' } });
  const agent = managed.in('own');

  for (const name of ['createWebhook', 'setEndpoint']) {
    const refusal = async (url) => (await agent.refusal(name, { body: { url } })).detail;
    for (const host of ['127.0.0.1', '2130706433', '0x7f.1', '[::ffff:127.0.0.1]'])
      expect(await refusal(`https://${host}:${port}/`)).toContain('BERTHAGE_ALLOW_INTERNAL_ADDRESSES');
    expect(await refusal(`http://localhost:${port}/`)).toContain('needs https');
    expect(await refusal(`https://me:secret@localhost:${port}/`)).toContain('must not hold a user name');
    expect(await refusal(`localhost:${port}`)).toContain('must be a URL that starts with https://');
  }

  const body = { url: `https://localhost:${port}/` };
  const { id } = await agent.call('createWebhook', { body });
  expect((await agent.cli(`webhook test ${id}`)).stdout).toContain('localhost is an internal address');
  await agent.call('setEndpoint', { body });
  await agent.submit([]);
  await until(async () =>
    (await agent.call('getEndpoint')).lastFailure?.evidence.includes('localhost is an internal address'),
  );
  expect(connections).toBe(0);
});
