import { describe, expect, test } from 'vitest';
import { charges, endReasons, useSharedAgent, useSharedInstallation } from '../support/fixtures';
import { testsInStep } from '../support/in-step';
import { until } from '../support/wait';

const site = useSharedInstallation();
const sharedAgent = useSharedAgent(site, { concurrency: 30 });
const testInStep = testsInStep();

/**
 * One kill serves all the tests that are declared with this. `cutOff(moves)` starts a run, and has its worker killed once the
 * call named `cut` has reached the outside world, and the journal shows the `statuses`, if any are given.
 */
function testWithKill(name, body) {
  testInStep(name, (together) =>
    body(async (moves, ...statuses) => {
      const { agent, world } = await sharedAgent();
      const runId = await agent.submit(moves);
      const [call] = await world.reached('cut');
      if (statuses.length > 0) await agent.journalShows(runId, ...statuses);
      await together(() => agent.signal(call));
      await until(async () => (await agent.get(runId)).attempts[0].endReason);
      world.open('gate');
      return { agent, world, runId, call };
    }),
  );
}
const cut = (policy, more) => ({ name: 'cut', gate: 'gate', policy, ...more });

describe('a call that a kill cuts off', () => {
  testWithKill('runs again if it is a step, and finished steps do not', async (cutOff) => {
    const { agent, world, runId } = await cutOff([{ name: 'before' }, cut(undefined), { name: 'after' }]);
    expect(await agent.ended(runId)).toMatchObject({ status: 'completed', output: [1, 3, 4] });
    expect(world.effects.map(({ name }) => name)).toEqual(['before', 'cut', 'cut', 'after']);
  });

  testWithKill('runs again with the same key under idempotent_retry', async (cutOff) => {
    const { agent, world, runId, call } = await cutOff([cut('idempotent_retry')]);
    expect((await agent.ended(runId)).status).toBe('completed');
    expect(world.of('cut').map(({ key }) => key)).toEqual([call.key, call.key]);
  });

  testWithKill('is not repeated by default, and the workflow can catch that and complete', async (cutOff) => {
    const { agent, world, runId } = await cutOff([cut('default', { catches: true }), { name: 'after' }]);
    expect(await agent.ended(runId)).toMatchObject({ status: 'completed', output: ['unknown', 2] });
    expect(world.of('cut')).toHaveLength(1);
    expect((await agent.steps(runId))[0]).toMatchObject({
      status: 'unknown_outcome',
      settledBy: 'policy',
      interruptions: 1,
    });
  });

  testWithKill('lends its key once, to the next call of the same tool with the same input', async (cutOff) => {
    const again = cut('default');
    const { agent, world, runId, call } = await cutOff([
      cut('default', { catches: true }),
      cut('default', { input: 'other' }),
      again,
      again,
    ]);
    await agent.ended(runId);
    expect(world.of('cut').map(({ key }) => key === call.key)).toEqual([true, false, true, false]);
  });

  testWithKill('is the only one settled when the calls beside it had finished', async (cutOff) => {
    const branches = [
      [{ name: 'a', policy: 'default' }],
      [{ name: 'b', policy: 'default' }],
      [cut('default', { catches: true })],
    ];
    const { agent, world, runId } = await cutOff([{ together: branches }], 'completed', 'completed', 'running');
    const [a, b] = ['a', 'b'].map((name) => world.of(name)[0].number);
    expect((await agent.ended(runId)).output).toEqual([[[a], [b], ['unknown']]]);
    expect(world.effects).toHaveLength(3);
  });
});

describe('a tool with a check', () => {
  for (const policy of ['default', 'hold', 'idempotent_retry']) {
    testWithKill(`takes the result that the check confirms, under ${policy}`, async (cutOff) => {
      const { agent, world, runId, call } = await cutOff([cut(policy, { checks: 'finds' })]);
      expect(await agent.ended(runId)).toMatchObject({ status: 'completed', output: [call.number] });
      expect(world.of('cut')).toHaveLength(1);
      expect((await agent.steps(runId))[0].settledBy).toBe('check');
    });
  }

  testWithKill('is of unknown outcome when the check confirms nothing', async (cutOff) => {
    const { agent, world, runId } = await cutOff([cut('default', { checks: 'misses', catches: true })]);
    expect((await agent.ended(runId)).output).toEqual(['unknown']);
    expect(world.of('cut')).toHaveLength(1);
  });

  testWithKill('is held when the check confirms nothing and its policy is hold', async (cutOff) => {
    const { agent, world, runId } = await cutOff([cut('hold', { checks: 'misses' })]);
    expect(await agent.becomes(runId, 'held')).toMatchObject({ waitingFor: 'resolution' });
    await agent.call('resolveStep', { runId, stepId: '0', body: { outcome: 'succeeded', result: 7 } });
    expect((await agent.ended(runId)).output).toEqual([7]);
    expect(world.of('cut')).toHaveLength(1);
  });
});

describe('a held call', () => {
  testWithKill('takes the result that a person gives', async (cutOff) => {
    const { agent, world, runId } = await cutOff([cut('hold', { input: { amount: 5 } }), { name: 'after' }]);
    await agent.becomes(runId, 'held');
    expect((await agent.call('getStep', { runId, stepId: '0' })).input).toEqual({ amount: 5 });
    expect((await agent.cli(`runs show ${runId}`)).stdout).toContain(
      `berthage runs resolve ${runId} 0 --outcome not_applied`,
    );

    expect((await agent.cli(`runs resolve ${runId} --outcome succeeded --result {"receipt":"r1"}`)).code).toBe(0);
    expect((await agent.ended(runId)).output).toEqual([{ receipt: 'r1' }, 2]);
    expect(world.of('cut')).toHaveLength(1);
    expect(await agent.refusal('resolveStep', { runId, stepId: '0', body: { outcome: 'not_applied' } })).toMatchObject({
      code: 'INVALID_STATE',
    });
  });

  testWithKill('runs again, with its key, when it did not take effect', async (cutOff) => {
    const { agent, world, runId, call } = await cutOff([cut('hold')]);
    await agent.becomes(runId, 'held');
    await agent.call('resolveStep', { runId, stepId: '0', body: { outcome: 'not_applied' } });
    expect((await agent.ended(runId)).output).toEqual([2]);
    expect(world.of('cut').map(({ key }) => key)).toEqual([call.key, call.key]);
  });

  testWithKill('throws into the workflow when it failed', async (cutOff) => {
    const { agent, runId } = await cutOff([cut('hold', { catches: true })]);
    await agent.becomes(runId, 'held');
    await agent.call('resolveStep', { runId, stepId: '0', body: { outcome: 'failed', result: 'card declined' } });
    expect((await agent.ended(runId)).output).toEqual(['Error: card declined']);
  });

  testWithKill('does not use up the timeout of its run', async (cutOff) => {
    const { agent, runId } = await cutOff([cut('hold')]);
    await agent.becomes(runId, 'held');
    await site.sql(
      "UPDATE runs SET waiting_since = waiting_since - interval '2 days', deadline_at = deadline_at - interval '2 days' WHERE id = $1",
      [runId],
    );
    // Another run's timeout proves that deadlines have been looked at since.
    expect((await agent.run([{ name: 'slow', gate: 'never' }], { timeoutMs: 1 })).error.code).toBe('TIMED_OUT');
    await agent.call('resolveStep', { runId, stepId: '0', body: { outcome: 'succeeded' } });
    expect((await agent.ended(runId)).status).toBe('completed');
    expect(await site.sql('SELECT FROM runs WHERE id = $1 AND deadline_at > now()', [runId])).toHaveLength(1);
  });

  testWithKill('fails its run after seven days, and is held again by a retry', async (cutOff) => {
    const { agent, world, runId } = await cutOff([cut('hold')]);
    await agent.becomes(runId, 'held');
    await site.sql("UPDATE runs SET waiting_since = now() - interval '7 days 1 second' WHERE id = $1", [runId]);
    expect((await agent.ended(runId)).error.code).toBe('HOLD_EXPIRED');
    expect(await agent.call('retryRun', { runId, body: {} })).toMatchObject({ status: 'held', retryOf: runId });
    expect(world.of('cut')).toHaveLength(1);
  });
});

describe('a retry', () => {
  testWithKill('repeats a call of unknown outcome only when told to', async (cutOff) => {
    const { agent, world, runId, call } = await cutOff([cut('default')]);
    const failed = await agent.ended(runId);
    expect(failed.error.incidentId).not.toBeNull();

    const cautious = await agent.retry(runId);
    expect(cautious.error).toMatchObject({
      code: 'UNKNOWN_OUTCOME',
      fixes: [{ command: `berthage runs retry ${cautious.id} --repeat-unknown` }],
    });
    expect(world.of('cut')).toHaveLength(1);

    expect((await agent.retry(cautious.id, { repeatUnknown: true })).status).toBe('completed');
    expect(world.of('cut').map(({ key }) => key)).toEqual([call.key, call.key]);
  });

  test('keeps the finished steps, and runs again the one that failed, with its key', async () => {
    const { agent, world } = await sharedAgent();
    const failed = await agent.run([
      { name: 'paid', policy: 'default' },
      { name: 'flaky', does: 'throwAtFirst' },
    ]);
    expect(failed.error).toMatchObject({ code: 'WORKFLOW_ERROR', message: 'not this time', stepId: '1' });
    expect(charges(failed)).toBe(0);

    expect(await agent.cli(`runs retry ${failed.id}`)).toMatchObject({ code: 0, stdout: '[1,3]\n' });
    expect(world.of('paid')).toHaveLength(1);
    expect(new Set(world.of('flaky').map(({ key }) => key)).size).toBe(1);
    expect(await agent.refusal('retryRun', { runId: failed.id, body: {} })).toMatchObject({
      code: 'RETRY_WOULD_REPEAT',
    });

    expect((await agent.retry(failed.id, { fromStart: true })).output).toEqual([4, 5]);
    expect(new Set(world.of('paid').map(({ key }) => key)).size).toBe(2);
  });

  test('gets the earlier result of an unsafe call that was made after the failure, through any number of retries', async () => {
    const { agent, world } = await sharedAgent();
    const { id } = await agent.run([
      {
        name: 'fails',
        does: 'throw',
        amount: 'no',
        onError: [
          { name: 'apologize', policy: 'default' },
          { name: 'mail', policy: 'idempotent_retry' },
        ],
      },
    ]);
    const last = await agent.retry((await agent.retry(id)).id, { repeatUnknown: true });
    expect([world.of('fails').length, world.of('apologize').length, world.of('mail').length]).toEqual([3, 1, 3]);
    expect((await agent.call('getStep', { runId: last.id, stepId: '1' })).result).toBe(2);
    expect(new Set(world.of('mail').map(({ key }) => key)).size).toBe(1);
  });

  test('is refused for an unsafe call that took effect, though its result could not be stored', async () => {
    const { agent } = await sharedAgent();
    const { id: runId } = await agent.run([{ name: 'pay', policy: 'default', does: 'returnOdd', amount: 'cycle' }]);
    expect(await agent.refusal('retryRun', { runId, body: {} })).toMatchObject({
      code: 'RETRY_WOULD_REPEAT',
      detail: expect.stringContaining('took effect'),
    });
  });

  test('is refused for a run that has not failed', async () => {
    const { agent } = await sharedAgent();
    expect(await agent.refusal('retryRun', { runId: (await agent.run([])).id, body: {} })).toMatchObject({
      code: 'INVALID_STATE',
    });
  });
});

test("a step's own retries spend no budget, and end with its last error", async () => {
  const { agent, world } = await sharedAgent();
  const flaky = (lastTry) => ({
    name: 'flaky',
    does: 'throwUntilTry',
    amount: lastTry,
    retry: { maxAttempts: 3, delayMs: 1 },
    catches: true,
  });
  const run = await agent.run([flaky(3), flaky(4), { name: 'once', does: 'throwUntilTry', amount: 2, catches: true }]);
  expect(run.output).toEqual([3, 'Error: try 3', 'Error: try 1']);
  expect(endReasons(run)).toEqual(['finished']);
  expect(new Set(world.of('flaky').map(({ key }) => key)).size).toBe(2);
});
