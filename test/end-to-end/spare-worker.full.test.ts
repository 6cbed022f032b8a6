import { expect, test } from 'vitest';
import { version } from '../support/agent';
import { deployedAgent, host, newAgent, useSharedInstallation } from '../support/fixtures';
import { until } from '../support/wait';

const site = useSharedInstallation();

async function spareOf(agent) {
  const workers = await until(
    () => agent.workers(),
    (all) =>
      all
        .map(({ role, status }) => `${role} ${status}`)
        .sort()
        .join() === 'main ready,spare ready',
  );
  return workers.find(({ role }) => role === 'spare');
}

test('a spare worker takes no run until a death, is then replaced, and makes way for a rollout', async () => {
  const { agent, world } = await deployedAgent(site);
  expect((await agent.cli('env update production --spare-worker')).stdout).toContain('1, and a spare');
  const first = await spareOf(agent);

  // The run dies alone, so it is tried again on a side worker, which the spare becomes.
  const runId = await agent.submit([{ name: 'cut', gate: 'gate' }]);
  const [call] = await world.reached('cut');
  expect(call.workerId).not.toBe(first.id);
  await agent.signal(call);
  await world.reached('cut', 2);
  world.open('gate');
  expect((await agent.ended(runId)).status).toBe('completed');
  const second = await spareOf(agent);
  // If the controller saw the death before the run was queued again, the spare became the main worker instead.
  const used = [...(await agent.workers()), ...(await agent.workers('exited'))].find(({ id }) => id === first.id);
  expect(used.role).toBeOneOf(['side', 'main']);

  const main = (await agent.workers()).find(({ role }) => role === 'main');
  await agent.signal({ workerId: main.id });
  await until(async () => (await agent.workers()).some(({ id, role }) => id === second.id && role === 'main'));
  expect((await agent.run([{ name: 'after' }])).attempts.map(({ workerId }) => workerId)).toEqual([second.id]);

  await spareOf(agent);
  const deployment = await agent.deploy(version({ prefix: 'new-' }));
  expect([deployment.status, (await spareOf(agent)).deploymentId]).toEqual(['active', deployment.id]);
  expect(await agent.mostWorkersAtOnce()).toBe(2);

  await agent.cli('env update production --no-spare-worker');
  expect(await agent.settlesAt(1)).toMatchObject([{ role: 'main' }]);
});

test('only a managed environment keeps a spare worker', async () => {
  const { agent } = await newAgent(site);
  const body = { name: 'own', hosting: 'customer' };
  const refused = await agent.refusal('createEnvironment', { body: { ...body, spareWorker: true } });
  expect(refused.detail).toContain('only a managed environment');
  await agent.call('createEnvironment', { body });
  expect((await agent.in('own').refusal('updateEnvironment', { body: { spareWorker: true } })).code).toBe(
    'INVALID_STATE',
  );
});

test.runIf(host.hasCgroups)('after two shared kills, a spare is kept for as long as runs are queued', async () => {
  const { agent, world } = await deployedAgent(site, { concurrency: 2 });
  for (const name of ['first', 'second']) {
    const neighbour = await agent.submit([{ name, gate: name }]);
    await world.reached(name);
    const hog = await agent.submit([{ name: 'hog', does: 'allocate', amount: 300, policy: 'default' }]);
    await world.reached(name, 2);
    world.open(name);
    await agent.allEnded([neighbour, hog]);
  }
  await agent.settlesAt(1);
  // On a busy machine, the first kill may be too long ago by now.
  await site.sql('UPDATE workers SET exited_at = now() WHERE project_id = $1 AND exited_at IS NOT NULL', [
    agent.projectId,
  ]);

  const queue = [];
  while (queue.length < 3) queue.push(await agent.submit([{ name: 'busy', gate: 'busy' }]));
  await spareOf(agent);
  world.open('busy');
  await agent.allEnded(queue);
  expect(await agent.settlesAt(1)).toMatchObject([{ role: 'main' }]);
});
