import { expect, test } from 'vitest';
import { echoes } from '../support/advice';
import { deployedAgent, endReasons, host, useSharedInstallation } from '../support/fixtures';
import { does } from '../support/moves';
import { until } from '../support/wait';

const site = useSharedInstallation();

test('one run in a thousand spikes to 900 MiB, and the advice covers it with one size or with a ceiling', async () => {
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

  const { stdout } = await agent.cli('worker-size advise --env production');
  expect(stdout).toMatch(/^Give production the size .* a ceiling of medium-2x.* \d+% less memory\.$/m);
  expect(stdout).toMatch(/One large size +medium-1x .* off .*\nA small size, and a ceiling .* up to medium-2x /);
  if (!host.hasCgroups) return;
  const applied = await agent.cli('worker-size advise --env production --apply --yes --watch');
  expect(applied.code, applied.stdout + applied.stderr).toBe(0);
  expect(endReasons(await agent.run([does('allocate', 900)]))).toEqual(['finished']);
  const { sizes } = (await agent.call('getUsage')).workers;
  expect(sizes.find(({ size }) => size.memoryMib === 1024).hours).toBeGreaterThan(0);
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
