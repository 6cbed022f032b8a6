import { expect, test } from 'vitest';
import { crowd, hog } from '../support/blame';
import { charges, deployedAgent, endReasons, useSharedInstallation } from '../support/fixtures';
import { times } from '../support/wait';

const site = useSharedInstallation();

test('a hog among light runs fails alone, and the nine others complete uncharged', async () => {
  const { agent, world } = await deployedAgent(site);
  const { light, hogId } = await crowd({ agent, world }, 9);

  const failed = await agent.ended(hogId);
  expect(failed.error.code).toBe('WORKER_OOM_KILLED');
  expect(failed.attempts.filter(({ charged }) => charged).map(({ runsOnWorker }) => runsOnWorker)).toEqual([1, 1, 1]);
  expect(new Set(failed.attempts.map(({ workerId }) => workerId)).size).toBe(failed.attempts.length);
  // The environment's own worker was replaced at once, and has been waiting ever since.
  const [main] = (await agent.workers()).filter(({ role }) => role === 'main');
  expect((await agent.run([{ name: 'next' }])).attempts).toMatchObject([{ workerId: main.id }]);

  const others = await agent.allEnded(light);
  expect(others.map((run) => [run.status, charges(run)])).toEqual(times(9, () => ['completed', 0]));
  const { items } = await site.call('listIncidents', { query: { project: agent.projectId } });
  expect(items).toMatchObject([
    { id: failed.error.incidentId, culpritRunId: hogId, runCount: 10, deathCount: failed.attempts.length },
  ]);
  expect(await agent.mostWorkersAtOnce()).toBe(2);
});

test('with escalation, a run can state the memory that it needs, up to the ceiling', async () => {
  const { agent } = await deployedAgent(site);
  const asking = (memoryMib) => ({ body: { workflow: 'echo', memoryMib } });
  expect(await agent.refusal('submitRun', asking(400))).toMatchObject({
    code: 'SIZE_TOO_LARGE',
    fixes: [{ command: 'berthage worker-size escalate small-1x --env production' }],
  });
  await agent.call('setEscalation', { body: { maxSize: 'small-1x' } });
  const run = await agent.run([hog()], { memoryMib: 400 });
  expect([endReasons(run), run.attempts[0].size.name]).toEqual([['finished'], 'small-1x']);
  expect((await agent.refusal('submitRun', asking(513))).code).toBe('SIZE_TOO_LARGE');
});
