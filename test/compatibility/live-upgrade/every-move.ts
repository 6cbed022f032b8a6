import { expect } from 'vitest';
import { endReasons } from '../../support/fixtures';
import { times, until } from '../../support/wait';

/** Takes runs through every change of status that 0.1.0 can make. The agent is deployed, and ends up stopped. */
export async function playEveryMove(agent, world) {
  await endInEveryWay(agent, world);
  await survivePlannedStop(agent, world);
  await surviveKill(agent, world);

  await agent.call('stopEnvironment');
  await until(async () => (await agent.workers()).length === 0);
  const queued = await agent.submit([]);
  expect(await agent.call('cancelRun', { runId: queued })).toMatchObject({ status: 'cancelled', attempts: [] });
}

async function endInEveryWay(agent, world) {
  expect(await agent.run([{ name: 'step' }, { name: 'tool', policy: 'default' }])).toMatchObject({
    status: 'completed',
    output: [1, 2],
  });

  const failed = await agent.run([
    { name: 'paid', policy: 'default' },
    { name: 'flaky', does: 'throwUntilTry', amount: 2, retry: { maxAttempts: 2, delayMs: 1 } },
    { name: 'broken', does: 'throw', amount: 'no' },
  ]);
  expect(failed).toMatchObject({ status: 'failed', error: { code: 'WORKFLOW_ERROR' } });
  expect(await agent.retry(failed.id)).toMatchObject({ status: 'failed', retryOf: failed.id });
  expect([world.of('paid').length, world.of('broken').length]).toEqual([1, 2]);

  const runId = await agent.submit([{ name: 'cancelled', gate: 'never' }]);
  await world.reached('cancelled');
  await agent.call('cancelRun', { runId });
  expect((await agent.ended(runId)).status).toBe('cancelled');

  expect((await agent.run([{ name: 'slow', gate: 'never' }], { timeoutMs: 1 })).error.code).toBe('TIMED_OUT');
}

async function survivePlannedStop(agent, world) {
  // A worker hears a moment late that it drains, so the run has steps enough for it to be handed over between two.
  const later = times(20, () => ({ name: 'later', policy: 'default', does: 'pause', amount: 50 }));
  const runId = await agent.submit([{ name: 'first', policy: 'default', gate: 'drain' }, ...later]);
  await world.reached('first');
  const rollout = await agent.beginResize('small-1x');
  await until(async () => (await agent.workers('draining')).length > 0);
  world.open('drain');

  const run = await agent.ended(runId);
  expect([run.status, endReasons(run)]).toEqual(['completed', ['planned', 'finished']]);
  expect([world.of('first').length, world.of('later').length]).toEqual([1, later.length]);
  expect((await agent.rollout(rollout)).status).toBe('active');
}

async function surviveKill(agent, world) {
  const cutOff = async (name, policy) => {
    const runId = await agent.submit([{ name, policy, gate: 'kill' }]);
    await world.reached(name);
    return runId;
  };
  const safe = await cutOff('safe', 'idempotent_retry');
  const unknown = await cutOff('unknown', 'default');
  const applied = await cutOff('applied', 'hold');
  const notApplied = await cutOff('not-applied', 'hold');
  const abandoned = await cutOff('abandoned', 'hold');
  await agent.signal(world.of('safe')[0]);
  for (const runId of [applied, notApplied, abandoned]) await agent.becomes(runId, 'held');
  world.open('kill');

  const resolve = (runId, body) => agent.call('resolveStep', { runId, stepId: '0', body });
  await resolve(applied, { outcome: 'succeeded', result: 'by hand' });
  await resolve(notApplied, { outcome: 'not_applied' });
  await agent.call('cancelRun', { runId: abandoned });
  const retry = await agent.call('retryRun', { runId: abandoned, body: {} });
  expect(retry.status).toBe('held');
  await resolve(retry.id, { outcome: 'failed', result: 'declined' });

  expect(await agent.allEnded([safe, unknown, applied, notApplied, abandoned, retry.id])).toMatchObject([
    { status: 'completed' },
    { status: 'failed', error: { code: 'UNKNOWN_OUTCOME' } },
    { status: 'completed', output: ['by hand'] },
    { status: 'completed' },
    { status: 'cancelled' },
    { status: 'failed', error: { message: 'declined' } },
  ]);
  const calls = ['safe', 'unknown', 'applied', 'not-applied', 'abandoned'].map((name) => world.of(name).length);
  expect(calls).toEqual([2, 1, 1, 2, 1]);
}
