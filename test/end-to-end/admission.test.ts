import { expect, test } from 'vitest';
import { useSharedInstallation } from '../support/fixtures';
import { managedScriptedWorker } from '../support/scripted-worker';
import { until } from '../support/wait';

const site = useSharedInstallation();

/** A worker of 256 MiB, which leaves 200 for runs. */
async function measuringWorker(echo = {}) {
  const workflows = [{ name: 'script' }, { name: 'echo', ...echo }];
  const { agent, worker } = await managedScriptedWorker(site, { features: ['memory'], baseMib: 56, workflows });
  const submit = async (count, body = {}) => {
    const ids = [];
    while (ids.length < count) ids.push((await agent.call('submitRun', { body: { workflow: 'script', ...body } })).id);
    return ids;
  };
  const claim = async () => (await worker.claim()).attempts.map(({ runId }) => runId).sort();
  const finish = (runIds, ownMemoryMib) =>
    Promise.all(runIds.map((id) => worker.write(`${id}.1`, [], { outcome: 'completed', ownMemoryMib })));
  return { agent, worker, submit, claim, finish };
}

test('a worker takes runs by what their workflow has needed, which can be seen and reset', async () => {
  const { agent, submit, claim, finish } = await measuringWorker();
  const unknown = await submit(4);
  expect(await claim()).toEqual(unknown);
  await finish(unknown, 60);
  expect((await agent.call('listMemoryNeeds')).items).toMatchObject([
    { workflow: 'script', needMib: 75, runsPerWorker: 2, measuredRuns: 4, medianMib: 60, startsAlone: false },
  ]);

  const [a, b, c, d, e] = await submit(5);
  const [light] = await submit(1, { workflow: 'echo' });
  expect(await claim()).toEqual([a, b, light]);
  expect(await agent.get(c)).toMatchObject({ status: 'queued', waitingFor: 'memory' });
  expect((await site.cli(['runs', 'show', c])).stdout).toContain('queued, waiting for memory');

  const waiting = claim();
  await finish([a], 60);
  expect(await waiting).toEqual([c]);
  expect((await site.cli(['runs', 'show', a])).stdout).toMatch(/OWN MEMORY[^]* 60 MiB/i);
  expect((await agent.cli('worker-size needs --env production')).stdout).toMatch(/script +75 MiB +2 /);

  expect((await agent.refusal('resetMemoryNeeds', { query: { workflow: 'scirpt' } })).code).toBe('NOT_FOUND');
  expect((await agent.cli('worker-size needs --env production --reset script')).code).toBe(0);
  expect(await claim()).toEqual([d, e]);
  await finish([light], 1);
  expect((await agent.call('listMemoryNeeds')).items).toMatchObject([
    { workflow: 'echo', needMib: 0, runsPerWorker: 10 },
  ]);
});

test('what a run or its workflow states counts on the ordinary worker, and nothing starves', async () => {
  const { agent, worker, submit, claim, finish } = await measuringWorker({ memoryMib: 90 });
  const [first, second, third] = await submit(3, { workflow: 'echo' });
  const [small] = await submit(1, { workflow: 'echo', memoryMib: 20 });
  expect(await claim()).toEqual([first, second, small]);
  await finish([first, second, small], 1);

  const [whole] = await submit(1, { memoryMib: 256 });
  const [passing] = await submit(1);
  expect(await claim()).toEqual([third, passing]);

  const longAgo = "now() - interval '11 s'";
  await site.sql(`UPDATE workers SET passing_over_since = ${longAgo} WHERE id = '${worker.id}'`);
  await site.sql(`UPDATE runs SET waiting_since = ${longAgo} WHERE id = '${whole}'`);
  const [late] = await submit(1);
  const waiting = claim();
  await finish([third], 1);
  await finish([passing], 1);
  expect(await waiting).toEqual([whole]);
  await finish([whole], 200);
  expect(await claim()).toEqual([late]);

  expect((await agent.workers()).map(({ role }) => role)).toEqual(['main']);
  expect((await agent.call('listMemoryNeeds')).items).toMatchObject([
    { workflow: 'echo', statedMib: 90, needMib: 90 },
    { workflow: 'script', statedMib: null, largestMib: 1 },
  ]);

  await agent.call('updateEnvironment', { body: { maxReplicas: 3 } });
  await submit(3, { workflow: 'echo' });
  expect(await claim()).toHaveLength(2);
  await until(
    () => agent.workers(),
    (workers) => workers.length === 2,
  );
});

test('an SDK that does not measure gets runs as before', async () => {
  const { agent, worker } = await managedScriptedWorker(site);
  await agent.submit([]);
  await worker.write((await worker.take()).token, [], { outcome: 'completed', ownMemoryMib: 150 });
  await Promise.all([agent.submit([]), agent.submit([])]);
  expect((await worker.claim()).attempts).toHaveLength(2);
  const stating = await agent.call('submitRun', { body: { workflow: 'script', memoryMib: 100 } });
  expect(stating.waitingFor).toBe('side_worker');
});
