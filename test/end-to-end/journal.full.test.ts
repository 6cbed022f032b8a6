import { expect, test } from 'vitest';
import { charges, deployedAgent, endReasons, useSharedInstallation } from '../support/fixtures';

const site = useSharedInstallation();

test.concurrent.each([
  ['a cancelled run', 'cancelled', undefined],
  ['a run that times out', 'failed', 5000],
])('Berthage ends %s that never yields, and its neighbour finishes uncharged', async (_, status, timeoutMs) => {
  const { agent, world } = await deployedAgent(site, { drainGraceMs: 100 });
  const neighbour = await agent.submit([{ name: 'neighbour', gate: 'go' }]);
  await world.reached('neighbour');
  const runId = await agent.submit([{ name: 'spin', does: 'spin', policy: 'default' }, { name: 'after' }], {
    timeoutMs,
  });
  await world.reached('spin');
  if (timeoutMs === undefined) await agent.cli(`runs cancel ${runId}`);

  await world.reached('neighbour', 2);
  world.open('go');
  const finished = await agent.ended(neighbour);
  expect([finished.status, endReasons(finished), charges(finished)]).toEqual(['completed', ['planned', 'finished'], 0]);
  const run = await agent.get(runId);
  expect([run.status, run.error?.code, endReasons(run)]).toEqual([status, timeoutMs && 'TIMED_OUT', ['planned']]);
  expect(world.of('after')).toEqual([]);
});
