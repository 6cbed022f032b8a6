import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { version } from '../support/agent';
import { deployedAgent, endReasons, host, http, newAgent, useInstallation } from '../support/fixtures';
import { does } from '../support/moves';
import { times, until } from '../support/wait';

const site = useInstallation();
const echoes = async (agent, count) =>
  agent.allEnded(await Promise.all(times(count, () => agent.submit([], { workflow: 'echo', input: 1 }))));

/** Runs the commands that the advice gave, as they are printed. */
async function apply(agent, { fixes }) {
  for (const { command } of fixes) {
    const flags = command.includes('worker-size set') ? ' --yes --watch' : '';
    expect(await agent.cli(command.replace('berthage ', '') + flags)).toMatchObject({ code: 0 });
  }
}

/** Each run holds its memory until all that fit on the worker have theirs. */
async function together(agent, world, { runs, mib, gate }) {
  const { concurrency } = await agent.call('getEnvironment');
  const moves = [{ name: gate, gate }, does('allocate', mib)];
  const ids = await Promise.all(times(runs, () => agent.submit(moves)));
  await world.reached(gate, Math.min(runs, concurrency));
  world.open(gate);
  return agent.allEnded(ids);
}

describe('following the advice', () => {
  test('ends the kills of a load that is too much together', async () => {
    const { agent, world } = await deployedAgent(site, { concurrency: 4 });
    const load = { runs: 4, mib: 110 };
    expect((await together(agent, world, { ...load, gate: 'first' })).flatMap(endReasons)).toContain('oom');

    const advice = await agent.call('getAdvice');
    expect(advice).toMatchObject({ diagnosis: 'out_of_memory', concurrency: 4, peaks: { count: 4, kills: 1 } });
    expect(advice.peaks.abovePresent).toEqual({ memoryMib: 256, runs: 4, share: 1 });
    // The kill alone would point to 512 MiB. The runs that were tried apart show what four of them take.
    expect(advice.size.name).toBe('small-2x');
    const { stdout } = await agent.cli('worker-size advise --env production');
    expect(stdout).toContain('more CPU will not help');
    // The kernel kills at the ceiling, and the watchdog only somewhere past it.
    expect(stdout).toMatch(host.hasCgroups ? /█+ +4 \(4 killed\)\n.*ceiling of micro/ : /█+ +4 \(4 killed\)/);
    expect(stdout).toContain('berthage worker-size set small-2x --env production');

    await apply(agent, advice);
    const again = await together(agent, world, { ...load, gate: 'second' });
    expect(again.map(endReasons)).toEqual(times(4, () => ['finished']));
    expect((await agent.call('getAdvice')).findings).not.toContain('out_of_memory');
  });

  test('takes an oversized environment down, with no kill, and says what that saves', async () => {
    await site.call('updateSize', { name: 'medium-2x', body: { priceMicrosPerHour: 160_000 } });
    const { agent, world } = await deployedAgent(site, { size: 'medium-2x', concurrency: 20 });
    const load = { runs: 120, mib: 4 };
    await together(agent, world, { ...load, gate: 'first' });
    for (const name of ['micro', 'small-1x', 'small-2x'])
      await site.call('updateSize', { name, body: { priceMicrosPerHour: 40_000 } });

    const advice = await agent.call('getAdvice');
    expect(advice.findings).toContain('oversized');
    expect(advice.size.memoryMib).toBeLessThanOrEqual(1024);
    expect(advice.monthlyCostMicros.before).toBe(160_000 * 730);
    expect(advice.monthlyCostMicros.after).toBeLessThan(advice.monthlyCostMicros.before);
    expect((await agent.cli('worker-size advise')).stdout).toMatch(/Cost a month +116\.80 +[\d.]+ +saves/);

    await apply(agent, advice);
    expect((await agent.call('getQuota')).used).toEqual(advice.quota.after);
    const again = await together(agent, world, { ...load, gate: 'second' });
    expect(new Set(again.flatMap(endReasons))).toEqual(new Set(['finished']));
    expect(again[0].attempts[0].size.name).toBe(advice.size.name);
  });
});

test('one run in a thousand spikes to 900 MiB for 200 ms, and the advice covers it', async () => {
  const { agent } = await deployedAgent(site, { size: 'medium-2x', concurrency: 50 });
  for (let batch = 0; batch < 9; batch++) await echoes(agent, 111);
  await agent.run([does('allocate', 900)]);

  const advice = await agent.call('getAdvice');
  expect(advice.peaks.count).toBe(1000);
  expect(advice.peaks.p99Mib).toBeLessThan(200);
  expect(advice.peaks.maxMib).toBeGreaterThan(900);
  expect(advice.neededMemoryMib).toBe(Math.ceil(advice.peaks.maxMib * 1.25));
  expect(advice.size.name).toBe('medium-1x');
  expect((await agent.call('getAdvice', { query: { headroom: 'half' } })).neededMemoryMib).toBe(
    2 * advice.peaks.maxMib,
  );

  const { peaksAbove } = await agent.call('setEnvironmentSize', {
    body: { size: 'small-1x' },
    query: { dryRun: true },
  });
  expect(peaksAbove).toEqual([
    { environment: 'production', workflow: 'script', runs: 1, peakMemoryMib: advice.peaks.maxMib },
  ]);
  await until(
    () => agent.call('getWorkerSamples'),
    ({ workers }) => workers[0].samples.some(({ peakMemoryMib }) => peakMemoryMib > 900),
  );
});

test('three runs are not enough data', async () => {
  const { agent } = await deployedAgent(site, { size: 'medium-1x' });
  await echoes(agent, 3);
  const { stdout } = await agent.cli('worker-size advise --env production --json');
  expect(JSON.parse(stdout)).toMatchObject({
    diagnosis: 'not_enough_data',
    size: { name: 'medium-1x' },
    concurrency: 10,
    peaks: { count: 3 },
    fixes: [],
  });
});

test('workers that die before any sample are advised above the ceiling that they hit', async () => {
  const { agent } = await newAgent(site);
  await agent.deploy(
    version({ atStartUp: '() => new Promise(() => setTimeout(() => {}, 9000, Buffer.alloc(300 << 20, 1)))' }),
  );
  const advice = await until(
    () => agent.call('getAdvice'),
    ({ peaks }) => peaks.kills > 0,
  );
  expect(advice).toMatchObject({ diagnosis: 'out_of_memory', size: { name: 'small-1x' }, peaks: { count: 0 } });
  const killed = (await agent.call('getWorkerSamples')).workers.find(({ verdict }) => verdict === 'oom');
  expect(killed.samples.at(-1).peakMemoryMib).toBeGreaterThanOrEqual(256);
});

test('a worker that is killed for overrunning its drain is no ground for a larger size', async () => {
  const { agent, world } = await deployedAgent(site, { size: 'small-2x' });
  const runId = await agent.submit([does('spin')]);
  await world.reached('spin');
  await agent.call('stopEnvironment');
  await agent.call('cancelRun', { runId });
  await until(async () => endReasons(await agent.get(runId))[0] === 'planned');
  expect(await agent.call('getAdvice')).toMatchObject({ size: { name: 'small-2x' }, peaks: { kills: 0 }, fixes: [] });
});

test.runIf(host.hasCgroups)('a file that is streamed is no ground for a larger size', async () => {
  const { agent } = await deployedAgent(site, { size: 'small-1x' });
  await agent.run([does('streamFile', 600)]);
  expect(await agent.call('getAdvice')).toMatchObject({ findings: ['not_enough_data'], fixes: [] });
});

test.runIf(host.hasCgroups)('throttling by the kernel is recorded, and diagnosed', async ({ skip }) => {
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

test('advice is refused where there is no size, and for a window or headroom that makes no sense', async () => {
  const { agent } = await newAgent(site);
  await agent.call('createEnvironment', { body: { name: 'own', hosting: 'customer' } });
  expect(await agent.in('own').refusal('getAdvice')).toMatchObject({ code: 'SIZE_NOT_APPLICABLE' });
  for (const query of ['headroom=-5', 'headroom=much', 'from=2030-01-02T00:00:00Z&to=2030-01-01T00:00:00Z'])
    await http(site).get(`${agent.path}/advice?${query}`).expect(400);
  for (const route of ['advice', 'usage', 'worker-samples'])
    await http(site).get(`${agent.path}/${route}?from=0002-01-01T00:00:00Z&to=9998-12-31T00:00:00Z`).expect(200);
  expect((await agent.cli('worker-size advise')).stdout).toContain('No environment is running');
});
