import { expect, test } from 'vitest';
import { applyAdvice, echoes, runTogether } from '../support/advice';
import { deployedAgent, endReasons, host, useSharedInstallation } from '../support/fixtures';
import { does } from '../support/moves';
import { times, until } from '../support/wait';

const site = useSharedInstallation();

test('following the advice ends the kills of a load that is too much together', async () => {
  const { agent, world } = await deployedAgent(site, { concurrency: 4 });
  const load = { runs: 4, mib: 110 };
  expect((await runTogether(agent, world, { ...load, gate: 'first' })).flatMap(endReasons)).toContain('oom');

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

  await applyAdvice(agent, advice);
  const again = await runTogether(agent, world, { ...load, gate: 'second' });
  expect(again.map(endReasons)).toEqual(times(4, () => ['finished']));
  expect((await agent.call('getAdvice')).findings).not.toContain('out_of_memory');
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

test('a worker that is killed for overrunning its drain is no ground for a larger size', async () => {
  const { agent, world } = await deployedAgent(site, { size: 'small-2x' });
  const runId = await agent.submit([does('spin')]);
  await world.reached('spin');
  await agent.call('stopEnvironment');
  await agent.call('cancelRun', { runId });
  await until(async () => endReasons(await agent.get(runId))[0] === 'planned');
  expect(await agent.call('getAdvice')).toMatchObject({ size: { name: 'small-2x' }, peaks: { kills: 0 }, fixes: [] });
});
