import { expect, test } from 'vitest';
import { version } from '../support/agent';
import { deployedAgent, newAgent, useSharedInstallation } from '../support/fixtures';
import { withRunOnOldCode } from '../support/old-code';
import { times } from '../support/wait';

const site = useSharedInstallation();

test('a draining worker outlasts the short grace for an unsafe call, which the preview lists', async () => {
  const { agent, world } = await deployedAgent(site, { drainGraceMs: 0 });
  const runId = await agent.submit([{ name: 'pay', gate: 'go', policy: 'default' }, { name: 'next' }]);
  const [pay] = await world.reached('pay');
  const preview = await agent.call('setEnvironmentSize', { body: { size: 'small-1x' }, query: { dryRun: true } });
  expect(preview.unsafeCalls).toEqual([{ environment: 'production', tool: 'pay', count: 1 }]);

  await agent.resize('small-1x');
  await agent.run([{ name: 'other' }]);
  expect((await agent.workers('draining')).map(({ id }) => id)).toEqual([pay.workerId]);
  world.open('go');
  expect((await agent.ended(runId)).output).toEqual([1, 3]);
  expect(world.of('next')[0].workerId).not.toBe(pay.workerId);
});

test('a rollout that cannot boot names the exit code and the last lines', async () => {
  const { agent } = await newAgent(site);
  const { error } = await agent.deploy(
    version({ atStartUp: "() => { console.error('no API key'); process.exit(3); }" }),
  );
  expect(error).toEqual({
    code: 'STARTUP_FAILED',
    message: expect.stringContaining('exited with code 3'),
    lastLogLines: ['no API key'],
  });
  expect((await agent.call('getEnvironment')).status).toBe('not_deployed');
});

test('after a deploy, a run that has begun finishes on the old code, and new runs take the new', async () => {
  const { agent, world, runId, old, next } = await withRunOnOldCode(site);
  expect((await agent.run([{ name: 'fresh' }])).attempts).toMatchObject([{ artifactId: next.artifactId }]);
  world.open('go');
  expect((await agent.ended(runId)).attempts).toMatchObject([
    { artifactId: old.artifactId },
    { artifactId: old.artifactId, endReason: 'finished' },
  ]);
  expect((await agent.steps(runId)).map(({ name }) => name)).toEqual(['first', 'second', 'third']);
  await agent.settlesAt(1);
});

test('workers follow the backlog up to max and down to zero, and a new run wakes one', async () => {
  const { agent, world } = await deployedAgent(site, { minReplicas: 0, maxReplicas: 3, concurrency: 2 });
  await agent.settlesAt(0);
  const runIds = await Promise.all(times(9, () => agent.submit([{ name: 'work', gate: 'go' }])));
  await world.reached('work', 6);
  await agent.settlesAt(3);
  expect(world.effects).toHaveLength(6);
  world.open('go');

  await agent.allEnded(runIds);
  await agent.settlesAt(0);
  expect((await agent.run([{ name: 'wake' }])).status).toBe('completed');
  expect(await agent.mostWorkersAtOnce()).toBe(3);
});
