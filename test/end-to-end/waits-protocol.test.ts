// The server's side of waits, with the test as the worker, so that it can put each race in the order that it wants.
import { describe, expect, test } from 'vitest';
import { http, useSharedInstallation } from '../support/fixtures';
import { finished, scriptedWorkers, step } from '../support/scripted-worker';
import { times, until } from '../support/wait';
import { receiver } from '../support/webhook-receiver';

const site = useSharedInstallation();

const DAY_MS = 86_400_000;
const WITH_WAITS = { features: ['waits'], workflows: [] };
const LEAVE = { outcome: 'waiting' };

const wait = (kind) => (index, fields) => step(index, { kind, status: 'waiting', calledAfter: 0, ...fields });
const sleep = (index, waitMs) => wait('sleep')(index, { waitMs });
const waitFor = (index, name, fields) => wait('signal')(index, { name, ...fields });
const child = (index, options, fields) =>
  wait('child')(index, { name: 'echo', input: `${index}`, child: options, ...fields });
const failure = (stepIndex) => ({ outcome: 'failed', code: 'WORKFLOW_ERROR', message: 'no', stepIndex });

/** A run that a worker has just taken. */
async function begun(fields) {
  const { agent, workers } = await scriptedWorkers(site, 1, { concurrency: 100 }, [WITH_WAITS]);
  const [worker] = workers;
  const runId = await agent.submit([], fields);
  const ask = (route, token, after = 0) => worker.client.call(route, { body: { token, after } });
  return {
    agent,
    worker,
    runId,
    token: (await worker.take()).token,
    signal: (body, id = runId) => agent.call('signalRun', { runId: id, body }),
    outcomes: async (token, after) => (await ask('workerOutcomes', token, after)).outcomes,
    journal: (token) => ask('workerJournal', token),
    /** Takes the next attempt, with its results as `[index, value]` in the order of the journal. */
    async resume() {
      const attempt = await worker.take();
      const { settled, unsettled } = await ask('workerJournal', attempt.token);
      if (attempt.journal) expect(attempt.journal.settled).toEqual(settled);
      const results = settled.map(({ index, result }) => [index, JSON.parse(result)]);
      return { ...attempt, results, unsettled };
    },
    children: (parentId = runId) => site.client.all('listRuns', { projectId: agent.projectId, query: { parentId } }),
  };
}

describe.concurrent('a wait', () => {
  test('has its deadline fixed once, never ends early, and is handed to a worker that stays', async () => {
    const { agent, worker, runId, token, outcomes } = await begun();
    await worker.write(token, [sleep(0, DAY_MS), sleep(1, 200)]);
    const steps = await agent.steps(runId);
    await worker.write(token, [sleep(0, 0)]);
    expect(await outcomes(token)).toEqual([{ number: 1, index: 1, status: 'completed', result: null }]);
    expect(Date.now()).toBeGreaterThanOrEqual(Date.parse(steps[1].wakeAt));

    await worker.write(token, [step(1, { kind: 'sleep', status: 'completed', position: 1 })], LEAVE);
    expect(await agent.get(runId)).toMatchObject({ status: 'waiting', waitingFor: 'time', wakeAt: steps[0].wakeAt });
    await agent.call('cancelRun', { runId });
    expect(await agent.steps(runId)).toMatchObject([{ status: 'abandoned' }, { status: 'completed' }]);
  });

  test('pauses the default timeout, and not one that the caller gave', async () => {
    const { agent, worker, runId, token, signal } = await begun();
    const deadline = async () => (await site.sql('SELECT deadline_at FROM runs WHERE id = $1', [runId]))[0].deadline_at;
    const before = await deadline();
    await worker.write(token, [waitFor(0, 'go')], LEAVE);
    expect((await deadline()).getUTCFullYear()).toBeGreaterThan(9000);

    const timed = await agent.submit([], { timeoutMs: 300, startAt: new Date(Date.now() + DAY_MS).toISOString() });
    expect((await agent.ended(timed)).error.code).toBe('TIMED_OUT');
    await signal({ name: 'go' });
    expect((await deadline()) - before).toBeGreaterThan(300);
    expect((await deadline()) - before).toBeLessThan(DAY_MS / 24);
  });

  test('gives way to a held call, and its outcome is kept meanwhile', async () => {
    const { agent, worker, runId, token, signal, resume } = await begun();
    await worker.write(token, [waitFor(0, 'go'), step(1, { kind: 'tool', policy: 'hold', status: 'held' })], LEAVE);
    await signal({ name: 'go', value: 1 });
    expect((await agent.get(runId)).status).toBe('held');
    await agent.call('resolveStep', { runId, stepId: '1', body: { outcome: 'succeeded', result: 2 } });
    expect((await resume()).results).toEqual([
      [0, 1],
      [1, 2],
    ]);
  });

  test('between two tries keeps their count, whatever late copy of a write comes', async () => {
    const { worker, token, outcomes, resume } = await begun();
    const call = (fields) => step(0, { kind: 'tool', policy: 'unknown_outcome', ...fields });
    await worker.write(token, [call({ status: 'waiting', tries: 1, waitMs: 0 })]);
    await worker.write(token, [call({ status: 'running' })]);
    expect(await outcomes(token)).toMatchObject([{ index: 0, status: 'due' }]);
    await worker.write(token, [call({ status: 'running', tries: 1 })]);
    await worker.write(token, [call({ status: 'waiting', tries: 1, waitMs: DAY_MS })]);
    await worker.write(token, [call({ status: 'waiting', tries: 2, waitMs: 50 })], LEAVE);
    expect(await resume()).toMatchObject({ results: [], unsettled: [{ status: 'interrupted', tries: 2 }] });
  });

  test('keeps its run from an SDK that has no waits', async () => {
    const { agent, workers } = await scriptedWorkers(site, 2, {}, [WITH_WAITS]);
    const [current, old] = workers;
    const runId = await agent.submit([]);
    await current.write((await current.take()).token, [sleep(0, 0)], LEAVE);
    await agent.becomes(runId, 'queued');
    const fresh = await agent.submit([]);
    expect((await old.take()).runId).toBe(fresh);
    expect((await current.take()).runId).toBe(runId);
  });
});

test.concurrent('a run with startAt waits until then, alone or in a batch', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const at = (ms) => new Date(Date.now() + ms).toISOString();
  const submit = (startAt) => ({ body: { workflow: 'echo', startAt } });
  const [startAt, tomorrow] = [at(700), at(DAY_MS)];
  const later = await agent.call('submitRun', submit(tomorrow));
  expect(later).toMatchObject({ status: 'waiting', waitingFor: 'time', wakeAt: tomorrow });
  const { items } = await agent.call('submitRunBatch', { body: { runs: [submit(startAt).body] } });
  expect((await worker.take()).runId).toBe(items[0].id);
  expect((await agent.get(items[0].id)).attempts[0].startedAt >= startAt).toBe(true);

  expect((await agent.call('submitRun', submit(at(-DAY_MS)))).status).toBe('queued');
  expect((await agent.refusal('submitRun', submit(at(367 * DAY_MS)))).detail).toMatch(/startAt.*366 days/);
  expect((await agent.refusal('submitRun', submit('tomorrow'))).detail).toMatch(/startAt/);
});

describe.concurrent('a signal', () => {
  test('is not lost when it comes just before the wait, or while the run is leaving its worker', async () => {
    const { worker, token, signal, resume } = await begun();
    expect(await signal({ name: 'go', value: 'first' })).toMatchObject({ stepId: null });
    await signal({ name: 'other', value: 'unread' });
    await signal({ name: 'go', value: 'second' });
    await worker.write(token, [waitFor(0, 'go', { waitMs: 0 }), waitFor(1, 'go')], LEAVE);
    const second = await resume();
    expect(second.results).toEqual([
      [0, 'first'],
      [1, 'second'],
    ]);

    await worker.write(second.token, [waitFor(2, 'go')]);
    expect(await signal({ name: 'go', value: 'third' })).toMatchObject({ stepId: '2' });
    await worker.write(second.token, [], LEAVE);
    expect((await resume()).results.at(-1)).toEqual([2, 'third']);
  });

  test('that names its wait never goes to the next question', async () => {
    const { agent, worker, runId, token, signal, resume } = await begun();
    const refusal = (body) => agent.refusal('signalRun', { runId, body });
    await worker.write(token, [waitFor(0, 'answer', { waitMs: 0 })], LEAVE);
    const second = await resume();
    expect(second.results).toMatchObject([[0, { name: 'WaitTimeoutError' }]]);
    await worker.write(second.token, [sleep(1, DAY_MS)]);
    expect(await refusal({ name: 'answer', stepId: '0' })).toMatchObject({
      status: 409,
      detail: expect.stringContaining('has ended'),
    });
    expect(await refusal({ name: 'answer', stepId: '1' })).toMatchObject({ status: 409 });
    expect(await refusal({ name: 'answer', stepId: '9' })).toMatchObject({ status: 404 });
    expect(await refusal({ name: '' })).toMatchObject({ status: 400 });

    await worker.write(second.token, [waitFor(2, 'answer'), waitFor(3, 'answer')], LEAVE);
    expect((await agent.get(runId)).status).toBe('waiting');
    await signal({ name: 'answer', stepId: '3', value: 'yes' });
    const third = await resume();
    expect(third).toMatchObject({
      results: [
        [0, {}],
        [3, 'yes'],
      ],
      unsettled: { length: 2 },
    });
    await worker.write(third.token, [], { outcome: 'completed' });
    expect(await refusal({ name: 'answer' })).toMatchObject({ status: 409, code: 'INVALID_STATE' });
  });

  test('is stored once for its Idempotency-Key, as it was written, and within a bound', async () => {
    const { agent, worker, runId, token, outcomes } = await begun();
    const post = (key, value) =>
      http(site)
        .post(`/v1/runs/${runId}/signals`)
        .set('idempotency-key', runId + key)
        .type('json')
        .send(`{"name":"go","value":${value}}`);
    await post('a', '12345678901234567890').expect(202);
    await post('a', '12345678901234567890').expect(202);
    await post('a', '2').expect(422);
    await post('b', '2').expect(202);
    await worker.write(
      token,
      times(3, (index) => waitFor(index, 'go')),
    );
    expect((await outcomes(token)).map(({ result }) => result)).toEqual(['12345678901234567890', '2']);

    await site.sql("INSERT INTO signals (run_id, number, name) SELECT $1, 2 + n, 'x' FROM generate_series(1, 1000) n", [
      runId,
    ]);
    expect(await agent.refusal('signalRun', { runId, body: { name: 'x' } })).toMatchObject({ code: 'LIMIT_REACHED' });
    await post('c', '3').expect(202);
  });

  test('is asked for by one webhook event for each wait, and by a filter', async () => {
    const { agent, worker, runId, token, signal, resume } = await begun();
    const hook = await receiver(agent, { events: ['run.waiting'] });
    await worker.write(token, [sleep(0, 50)], LEAVE);
    await worker.write((await resume()).token, [waitFor(1, 'approval'), sleep(2, 50)], LEAVE);
    await worker.write((await resume()).token, [], LEAVE);
    await agent.submit([], { startAt: new Date(Date.now() + DAY_MS).toISOString() });
    const listed = async (query) => (await agent.call('listRuns', { query })).items;
    expect(await listed({ waitingFor: 'signal' })).toMatchObject([{ id: runId, waitingFor: 'signal' }]);
    expect(await listed({ status: 'waiting' })).toHaveLength(2);
    await hook.got(1);

    await signal({ name: 'approval' });
    await worker.write((await resume()).token, [waitFor(3, 'payment')], LEAVE);
    expect((await hook.got(2)).map(({ data }) => data)).toMatchObject([
      { runId, signals: [{ stepId: '1', name: 'approval' }] },
      { runId, signals: [{ stepId: '3', name: 'payment' }] },
    ]);
  });

  test('goes to a retry if it was not taken, or if the retry drops its wait', async () => {
    const { agent, worker, runId, token, signal, resume } = await begun();
    for (const value of [1, 2, 3]) await signal({ name: 'go', value });
    await worker.write(token, [waitFor(0, 'go')], LEAVE);
    const failed = step(1, { status: 'failed', position: 2, result: '{}' });
    await worker.write((await resume()).token, [failed, waitFor(2, 'go', { calledAfter: 2 })], LEAVE);
    await worker.write((await resume()).token, [], failure(1));

    await agent.call('retryRun', { runId, body: {} });
    await worker.write((await resume()).token, [finished(1, '0'), waitFor(2, 'go'), waitFor(3, 'go')], LEAVE);
    expect((await resume()).results).toEqual([
      [0, 1],
      [1, 0],
      [2, 2],
      [3, 3],
    ]);
  });
});

describe.concurrent('a child', () => {
  test('starts once, and wakes a parent that was leaving its worker as it ended', async () => {
    const { agent, worker, runId, token, outcomes, resume, children } = await begun();
    const start = [child(0, { tags: ['a'], concurrencyKey: 'k', memoryMib: 100 })];
    await Promise.all([worker.write(token, start), worker.write(token, start)]);
    const attempt = await worker.take();
    expect(attempt).toMatchObject({ workflow: 'echo', input: '0' });
    expect(await children()).toMatchObject([{ id: attempt.runId, parentId: runId, tags: ['a'], concurrencyKey: 'k' }]);
    expect(await agent.steps(runId)).toMatchObject([{ kind: 'child', status: 'waiting', childRunId: attempt.runId }]);

    await worker.write(attempt.token, [], { outcome: 'completed', output: '"done"' });
    await outcomes(token);
    await worker.write(token, [], LEAVE);
    expect((await resume()).results).toEqual([[0, 'done']]);
  });

  test('wakes its parent together with others, unless it is the last', async () => {
    const { agent, worker, runId, token, resume } = await begun();
    await worker.write(
      token,
      times(3, (index) => child(index)),
      { ...LEAVE, replayMs: 5000 },
    );
    expect(await agent.get(runId)).toMatchObject({ status: 'waiting', waitingFor: 'children', wakeAt: null });
    const [a, b, c] = [await worker.take(), await worker.take(), await worker.take()];
    await worker.write(b.token, [], failure());
    await agent.call('cancelRun', { runId: a.runId });
    await agent.journalShows(runId, 'failed', 'failed', 'waiting');
    expect(await agent.get(runId)).toMatchObject({ status: 'waiting', wakeAt: expect.any(String) });

    await worker.write(c.token, [], { outcome: 'completed', output: '3' });
    expect((await resume()).results).toMatchObject([
      [1, { name: 'ChildRunError', code: 'WORKFLOW_ERROR', runId: b.runId }],
      [0, { name: 'ChildRunError', code: 'CANCELLED', runId: a.runId }],
      [2, 3],
    ]);
  });

  test.for(['is cancelled', 'completes'])(
    'is cancelled with its own when its parent %s, unless it is detached',
    async (how) => {
      const { agent, worker, runId, token, outcomes, children } = await begun();
      await worker.write(token, [child(0), child(1, { detached: true })]);
      const [attached, detached] = [await worker.take(), await worker.take()];
      expect(await outcomes(token)).toMatchObject([{ index: 1, result: `"${detached.runId}"` }]);
      await worker.write(attached.token, [child(0)], LEAVE);

      if (how === 'completes') await worker.write(token, [], { outcome: 'completed' });
      else await agent.call('cancelRun', { runId });
      const [grandchild] = await children(attached.runId);
      expect(await agent.allEnded([attached.runId, grandchild.id])).toMatchObject([
        { status: 'cancelled' },
        { status: 'cancelled' },
      ]);
      expect((await agent.get(detached.runId)).status).toBe('running');
    },
  );

  test('is refused past the limits of depth and count', async () => {
    const { worker, runId, token, outcomes, children } = await begun();
    await site.sql('UPDATE runs SET child_count = 24999, depth = 9 WHERE id = $1', [runId]);
    await worker.write(token, [child(0), child(1)]);
    const refusal = async (of) => JSON.parse((await outcomes(of))[0].result);
    expect(await refusal(token)).toMatchObject({
      code: 'LIMIT_REACHED',
      runId: null,
      message: expect.stringContaining('25,000 child runs'),
    });
    const deepest = await worker.take();
    await worker.write(deepest.token, [child(0)]);
    expect((await refusal(deepest.token)).message).toMatch(/at most 10 deep/);
    expect(await children()).toHaveLength(1);
  });

  test('is kept, continued or left alone by a retry of its parent', async () => {
    const { agent, worker, runId, token, resume, children } = await begun();
    const calls = [child(0), child(1), child(2), child(3), child(4, { detached: true }, { calledAfter: 2 })];
    await worker.write(token, calls.slice(0, 4), { ...LEAVE, replayMs: 0 });
    const [done, failed, running, byHand] = (await worker.claim()).attempts;
    await worker.write(done.token, [], { outcome: 'completed', output: '"kept"' });
    await worker.write(failed.token, [finished(0, '"paid"')], failure());
    await worker.write(byHand.token, [], { outcome: 'released' });
    await until(
      () => agent.steps(runId),
      (steps) => steps[1].status === 'failed',
    );
    const taken = [await worker.take(), await worker.take()];
    await worker.write(taken.find((attempt) => attempt.runId === runId).token, [calls[4]], failure(1));
    const detached = await worker.take();
    await agent.allEnded([running.runId, byHand.runId]);
    await worker.write(taken.find((attempt) => attempt.runId !== runId).token, [], { outcome: 'released' });
    await agent.call('retryRun', { runId: byHand.runId, body: {} });
    const adopted = await worker.take();

    await agent.call('retryRun', { runId, body: {} });
    const retry = await resume();
    expect(retry.results).toEqual([[0, 'kept']]);
    await worker.write(retry.token, calls.slice(1));
    const continued = await resume();
    expect(continued).toMatchObject({ keyScope: failed.runId, results: [[0, 'paid']] });
    // The cancelled child is continued only once its worker has let go of it.
    await worker.write(running.token, [], { outcome: 'released' });
    const last = await worker.take();
    expect((await children(retry.runId)).map(({ retryOf }) => retryOf).sort()).toEqual(
      [failed, running, byHand].map((one) => one.runId),
    );

    for (const [at, attempt] of [continued, last, adopted].entries())
      await worker.write(attempt.token, [], { outcome: 'completed', output: `${at + 1}` });
    await worker.write(retry.token, [], { ...LEAVE, replayMs: 5000 });
    expect((await resume()).results.sort()).toEqual([
      [0, 'kept'],
      [1, 1],
      [2, 2],
      [3, 3],
      [4, detached.runId],
    ]);
  });
});
