import { expect, test } from 'vitest';
import { newServiceToken } from '../access/requests';
import { bulkActionOnce, inBulk, runsMatching, submitMany } from '../support/bulk';
import { useInstallation } from '../support/fixtures';
import { scriptedWorkers, step } from '../support/scripted-worker';

const site = useInstallation({ env: { BERTHAGE_MAX_QUEUED_RUNS: '120' } });

test('a bulk retry waits for room in the queue, holds up no other project, and outlives a kill', async () => {
  const [{ agent }, { agent: other }] = [await scriptedWorkers(site, 0), await scriptedWorkers(site, 0)];
  const runIds = await submitMany(agent, 110, { tags: ['many'] });
  expect(await inBulk(agent, 'cancelRuns', { tag: 'many' })).toMatchObject({ total: 110, done: 110 });
  await submitMany(agent, 50, { tags: ['in the way'] });
  const retrying = await agent.call('retryRuns', { query: { tag: 'many' } });
  const waiting = await bulkActionOnce(agent, retrying, ({ done, message }) => done === 70 && message !== null);
  expect(waiting).toMatchObject({ status: 'running', message: expect.stringContaining('limit of 120 queued runs') });
  await submitMany(other, 2);
  expect(await inBulk(other, 'cancelRuns')).toMatchObject({ done: 2 });

  await agent.call('cancelRuns', { query: { tag: 'in the way' } });
  await site.controller.kill();
  await site.controller.start();
  expect(await bulkActionOnce(agent, retrying)).toMatchObject({ status: 'completed', done: 110, skippedCount: 0 });
  expect((await runsMatching(agent, { status: 'queued' })).map(({ retryOf }) => retryOf)).toEqual(runIds);
});

test('a retry that is refused is listed with its reason, and the others go on', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const [refused, retried] = await submitMany(agent, 2);
  const failure = { outcome: 'failed', code: 'WORKFLOW_ERROR', message: 'no', stepIndex: 0 };
  const call = (fields) => step(0, { kind: 'tool', policy: 'unknown_outcome', ...fields });
  for (const result of ['{"tookEffect":true}', '{}']) {
    const { token } = await worker.take();
    await worker.write(token, [call({ status: 'running' })]);
    await worker.write(token, [call({ status: 'failed', position: 1, result })], failure);
  }
  const { stdout, code } = await agent.cli('runs retry --status failed --yes');
  expect(stdout).toContain(`1 run retried, 1 skipped.\n\n${refused} is not retried. The call to s0 took effect`);
  expect([code, await runsMatching(agent, { retried: true })]).toMatchObject([1, [{ id: retried }]]);
});

test('a token of one environment acts on that environment alone', async () => {
  const { agent } = await scriptedWorkers(site, 0);
  await agent.call('createEnvironment', { body: { name: 'other', hosting: 'customer' } });
  const [[own]] = [await submitMany(agent, 1), await submitMany(agent.in('other'), 1)];
  const bound = site.clientFor((await newServiceToken(agent, ['run'], 'own')).token);
  await bulkActionOnce(agent, await bound.call('cancelRuns', { projectId: agent.projectId }));
  expect(await runsMatching(agent, { status: 'cancelled' })).toMatchObject([{ id: own }]);
});
