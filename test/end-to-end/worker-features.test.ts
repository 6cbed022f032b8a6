import { expect, test } from 'vitest';
import { useSharedInstallation } from '../support/fixtures';
import { finished, scriptedWorkers } from '../support/scripted-worker';
import { times } from '../support/wait';

const site = useSharedInstallation();
const warn = (worker, token, warnings) => worker.client.call('workerWarn', { body: { token, warnings } });

test('register lists the features', async () => {
  const { worker } = await scriptedWorkers(site);
  const body = { protocol: 1, sdk: 'scripted', workflows: ['script'] };
  expect((await worker.client.call('workerRegister', { body })).features).toEqual([
    'warn',
    'drain',
    'describe',
    'memory',
    'waits',
    'emit',
    'channel',
  ]);
});

test('warnings reach a waiting submitter, lists and the CLI, once each, masked and as plain text', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  await agent.call('setProjectSecret', { name: 'KEY', body: { value: 'sk-live-12345' } });
  const answer = agent.call('submitRun', { body: { workflow: 'script' }, query: { wait: 60 } });
  const { token, runId } = await worker.take();
  await warn(worker, token, ['first', 'bad key sk-live-12345', 'first']);
  await warn(worker, token, ['\0 \ud83d \x1b[2J\n{"a",NULL}', 'first', '😀'.repeat(1000)]);
  await worker.write(token, [finished(0, '1')], { outcome: 'completed' });

  const warnings = ['first', 'bad key ***', '␀ \ufffd \x1b[2J\n{"a",NULL}', '😀'.repeat(1000)];
  expect((await answer).warnings).toEqual(warnings);
  expect((await agent.call('listRuns')).items).toMatchObject([{ warnings }]);
  expect((await site.cli(['runs', 'show', runId])).stdout).toContain(
    'Warning: bad key ***\nWarning: ␀ \ufffd \\u001b[2J\\u000a{"a",NULL}\n',
  );
});

test('a run keeps 20 warnings and says that there were more, and only from the attempt that holds it', async () => {
  const { agent, workers } = await scriptedWorkers(site, 2);
  const [worker, other] = workers;
  const runId = await agent.submit([]);
  const { token: old } = await worker.take();
  await warn(other, old, ['from another worker']);
  await worker.write(old, [], { outcome: 'released' });
  const { token } = await worker.take();
  await warn(worker, old, ['from an old attempt']);

  const twenty = times(20, (at) => `warning ${at}`);
  await warn(worker, token, twenty);
  expect((await agent.get(runId)).warnings).toEqual(twenty);
  await Promise.all(times(3, (at) => warn(worker, token, [`more ${at}`])));
  expect((await agent.get(runId)).warnings).toEqual([...twenty, expect.stringContaining('Only the first 20')]);
  for (const refused of [[], [''], ['x'.repeat(1001)], [...twenty, 'more']])
    await expect(warn(worker, token, refused)).rejects.toMatchObject({ problem: { status: 400 } });
});

test('a worker is ready once it asks for runs, however often it has registered or sent a heartbeat', async () => {
  const { agent } = await scriptedWorkers(site, 0);
  const { token } = await site.call('workerJoin', { body: { projectId: agent.projectId, environment: 'own' } });
  const worker = site.clientFor(token);
  const register = () => worker.call('workerRegister', { body: { protocol: 1, sdk: 'slow', workflows: ['script'] } });
  await register();
  await register();
  await worker.call('workerHeartbeat', { body: { memoryMib: 1, known: { drain: false, concurrency: 0, cancel: [] } } });
  expect(await agent.workers()).toMatchObject([{ status: 'starting', readyAt: null }]);

  const runId = await agent.submit([]);
  expect((await worker.call('workerClaim', { body: { slots: 1, received: 0 } })).attempts).toMatchObject([{ runId }]);
  expect(await agent.workers()).toMatchObject([{ status: 'ready' }]);
});
