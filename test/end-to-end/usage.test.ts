import { expect, test } from 'vitest';
import { echoes } from '../support/advice';
import { deployedAgent, useSharedInstallation } from '../support/fixtures';
import { until } from '../support/wait';

const site = useSharedInstallation();
const rolledUp = (environmentId, runs) =>
  until(
    () => site.sql('SELECT sum(runs) AS runs FROM usage_rollups WHERE environment_id = $1', [environmentId]),
    ([row]) => row.runs === runs,
  );

test.concurrent('each run counts once, at once, and still when its record is gone', async () => {
  const { agent, world } = await deployedAgent(site);
  const slow = await agent.submit([
    { name: 'think', gate: 'go' },
    { name: 'ask', does: 'pause', amount: 300, policy: 'default' },
  ]);
  await world.reached('think');
  await echoes(agent, 30);
  const { environmentId, activity } = await agent.call('getUsage');
  expect(activity).toMatchObject({ runs: 30, attempts: 30, killedAttempts: 0, toolMs: 0 });

  // The run that began first is still open when the cursor passes it.
  await rolledUp(environmentId, 30);
  world.open('go');
  const [attempt] = (await agent.ended(slow)).attempts;
  const fresh = await agent.call('getUsage');
  const script = fresh.workflows.find(({ workflow }) => workflow === 'script');
  expect(script.peaks).toMatchObject({ count: 1, p50Mib: script.peaks.maxMib });
  expect(script.peaks.maxMib).toBeGreaterThan(attempt.ownMemoryMib);
  expect(script.peaks.maxMib).toBeLessThanOrEqual(attempt.peakMemoryMib);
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

test.concurrent('queue time is from submission to the first attempt', async () => {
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
