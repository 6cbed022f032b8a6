import { afterAll, describe, expect, onTestFailed, onTestFinished, test } from 'vitest';
import { journaled, keyOf, ScriptedServer } from './scripted-server';
import { after, completed, notice, page, plan, useSdks } from './sdks';

const has = (status) => (request) => request.writes.some(({ steps }) => steps.some((step) => step.status === status));

describe.each(useSdks())('$name', (sdk) => {
  // Starting a worker costs more than a test does, so tests that leave it as they found it take turns on one.
  let shared;
  afterAll(() => shared?.close());
  async function start() {
    const server = (shared ??= await ScriptedServer.launch(sdk));
    server.reset();
    onTestFinished(() => expect(server.violations).toEqual([]));
    onTestFailed(() => {
      shared = undefined;
      return server.close();
    });
    return server;
  }

  test('fails a step whose result a proxy refuses as too large, and goes on with the steps beside it', async () => {
    const server = await start();
    server.on('page', () => ({ value: 'x'.repeat(20_000) }));
    server.on('record', (request) => (JSON.stringify(request).length > 10_000 ? { status: 413 } : undefined));
    const { output } = await server.run([{ together: [[{ ...page, catches: true }], [plan, after]] }]);
    expect(output).toEqual([
      [[expect.stringMatching(/^caught The result of page .* 413/)], ['plan done', 'after done']],
    ]);
    expect(server.settled.findLast(({ name }) => name === 'page')).toMatchObject({
      status: 'failed',
      result: expect.stringMatching(/^\{"tookEffect":true/),
    });
  });

  describe('a run with fewer steps open at a time', () => {
    const [first, second] = [{ name: 'first' }, { name: 'second' }];
    const sideBySide = (...moves) => [{ together: moves.map((move) => [move]) }];

    test('numbers its steps as they are called, starts them in that order, and commits an intent only then', async () => {
      const server = await start();
      const answers = [server.hold('first'), server.hold('second')];
      server.offer(sideBySide(first, second, { ...page, context: 'its own' }, after), { maxOpenSteps: 2 });
      await server.until(() => server.effects.length === 2);
      await server.heartbeats();
      expect([server.effects.length, server.steps.map(({ name }) => name)]).toEqual([2, ['first', 'second']]);
      answers[1]();
      await server.reached('after');
      answers[0]();
      expect((await server.end()).outcome).toBe('completed');
      expect(server.effects.slice(2)).toMatchObject([{ name: 'page', context: 'its own' }, { name: 'after' }]);
      expect(server.settled.map(({ index, calledAfter }) => [index, calledAfter])).toEqual(
        [1, 2, 3, 0].map((index) => [index, 0]),
      );
    });

    test.each(['HAND_OVER', 'CANCEL'])('starts none of the waiting steps after %s', async (code) => {
      const server = await start();
      server.on('record', ({ writes }) => notice(writes[0].token, code));
      const end = await server.run(sideBySide(first, page), { maxOpenSteps: 1, recordStarts: true });
      expect([end.outcome, server.steps.filter(({ name }) => name === 'page')]).toEqual(['released', []]);
    });

    test('makes the unsafe calls that it did not await, though they had to wait', async () => {
      const server = await start();
      const calls = [page, { ...page, name: 'mail' }].map((call) => ({ ...call, detached: true }));
      const end = await server.run([...calls, plan], { maxOpenSteps: 1 });
      expect([end.outcome, server.effectNames.toSorted()]).toEqual(['completed', ['mail', 'page', 'plan']]);
    });
  });

  describe('a new run', () => {
    test('numbers its steps, makes their keys, and ends with its output and usage', async () => {
      const server = await start();
      const end = await server.run([plan, page, page]);
      expect(server.sent('register')).toMatchObject([{ protocol: 1, workflows: ['script'] }]);
      expect(end).toMatchObject({
        outcome: 'completed',
        output: ['plan done', 'page done', 'page done'],
        runsOnWorker: 1,
      });

      const { inputHash } = journaled(0, page);
      const keys = [keyOf('plan'), keyOf('page', inputHash), keyOf('page', inputHash, 2)];
      expect(server.effects.map(({ key }) => key)).toEqual(keys);
      expect(server.settled).toMatchObject([
        { index: 0, position: 1, calledAfter: 0, kind: 'step', policy: null, inputHash: null, key: keys[0] },
        { index: 1, position: 2, calledAfter: 1, kind: 'tool', policy: 'unknown_outcome', inputHash, key: keys[1] },
        { index: 2, position: 3, calledAfter: 2, status: 'completed', result: '"page done"' },
      ]);
      expect(server.steps.find(({ index }) => index === 1).input).toBe('"page"');
    });

    test.each([
      ['an unsafe call', page, {}],
      ['a call under hold', { name: 'page', policy: 'hold' }, {}],
      ['a call with a check', { name: 'page', policy: 'idempotent_retry', checks: true }, {}],
      ['any step, under recordStarts,', plan, { recordStarts: true }],
    ])('starts %s only once its start is committed', async (_, move, fields) => {
      const server = await start();
      const commit = server.hold('record');
      server.offer([move], fields);
      await server.until(() => server.steps.length > 0);
      await server.heartbeats();
      expect([server.steps[0].status, server.effects]).toEqual(['running', []]);
      commit();
      expect((await server.end()).outcome).toBe('completed');
    });

    test('gives the workflow a result only once it is committed', async () => {
      const server = await start();
      const commit = server.hold('record', has('completed'));
      server.offer([plan, after]);
      await server.until(() => server.settled.length > 0);
      await server.heartbeats();
      expect(server.effectNames).toEqual(['plan']);
      commit();
      expect((await server.end()).output).toEqual(['plan done', 'after done']);
    });

    test('retries a step with one key, and fails with its last error and its number', async () => {
      const server = await start();
      server.on('flaky', ({ tryNumber }) => ({ error: `try ${tryNumber}` }));
      const end = await server.run([plan, { name: 'flaky', maxAttempts: 3 }]);
      expect(end).toMatchObject({ outcome: 'failed', code: 'WORKFLOW_ERROR', message: 'try 3', stepIndex: 1 });
      expect(server.effects.slice(1).map(({ key }) => key)).toEqual(Array(3).fill(keyOf('flaky')));
      expect(JSON.parse(server.settled[1].result)).toMatchObject({ name: expect.any(String), message: 'try 3' });
    });

    test('keeps awkward text as it is', async () => {
      const value = 'a\0b \\u0000 \ud800 \\\udfff 😀 é';
      const server = await start();
      server.on('page', () => ({ value }));
      expect((await server.run([{ ...page, input: value }])).output).toEqual([value]);
      expect(server.settled[0].inputHash).toBe(journaled(0, { ...page, input: value }).inputHash);
      expect(server.settled[0].result.isWellFormed()).toBe(true);
    });

    test.each([
      ['large', 'x'.repeat(64 * 1024), 'above the limit of 64 KiB'],
      ['deep', JSON.parse(`${'['.repeat(21)}${']'.repeat(21)}`), 'deeper than the limit of 20'],
    ])('records a result that is too %s as an error of a call that took effect', async (_, value, words) => {
      const server = await start();
      server.on('page', () => ({ value }));
      expect((await server.run([page])).message).toContain(words);
      expect(server.settled).toMatchObject([
        { status: 'failed', result: expect.stringMatching(/^\{"tookEffect":true/) },
      ]);
    });

    test('makes an unsafe call that it does not await, and abandons such a step', async () => {
      const server = await start();
      server.hold('slow');
      const answer = server.hold('page');
      server.offer([{ name: 'slow', detached: true }, plan, { ...page, detached: true }]);
      await server.reached('page');
      await server.heartbeats();
      expect(server.writes.some(({ end }) => end)).toBe(false);
      answer();
      expect((await server.end()).output).toEqual(['plan done']);
      expect(server.settled.map(({ name }) => name)).toEqual(['plan', 'page']);
    });

    test('fails on a nested step, on an unusable name, and on a workflow that the worker lacks', async () => {
      const server = await start();
      const nested = server.offer([{ name: 'outer', does: 'nest' }]);
      const misnamed = server.offer([{ name: 'a\0b' }]);
      const unknown = server.offer([], { workflow: 'other' });
      expect((await server.end(nested)).message).toContain('inside outer');
      expect((await server.end(misnamed)).code).toBe('WORKFLOW_ERROR');
      expect((await server.end(unknown)).code).toBe('WORKFLOW_UNKNOWN');
    });
  });

  describe('a resumed run', () => {
    test('replays results and errors a page at a time, and goes on from the last position', async () => {
      const server = await start();
      const failed = { position: 2, status: 'failed', result: '{"name":"Error","message":"no"}' };
      const pages = [{ settled: [journaled(0, plan, completed(1, 'old'))] }, { settled: [journaled(1, page, failed)] }];
      const end = await server.run([plan, { ...page, catches: true }, after], { pages });
      expect(end.output).toEqual(['old', 'caught no', 'after done']);
      expect(server.sent('journal').map((request) => request.after)).toEqual([0, 1]);
      expect([server.effectNames, server.settled]).toMatchObject([['after'], [{ index: 2, position: 3 }]]);
    });

    test('numbers nested parallel branches as the first attempt did, whichever step finished first', async () => {
      const deep = (depth, moves) => (depth === 0 ? moves : [{ together: [deep(depth - 1, moves)] }]);
      const branch = (id, depth) => [...deep(depth, [{ name: `fetch ${id}` }]), { ...page, name: `charge ${id}` }];
      const moves = [{ together: [branch('a', 0), branch('b', 6), branch('c', 1)] }];
      const first = await start();
      const releases = ['b', 'c', 'a'].map((id) => first.hold(`fetch ${id}`));
      first.offer(moves);
      for (const [at, release] of releases.entries()) {
        release();
        await first.until(() => first.settled.length === 2 * (at + 1));
      }
      const { output } = await first.end();

      // The same numbering, with the three fetches recorded back to back: no time passes between them on a replay.
      const byKind = first.settled.toSorted((a, b) => a.kind.localeCompare(b.kind));
      const second = await ScriptedServer.start(sdk);
      const settled = byKind.map((step, at) => ({ ...step, position: at + 1 }));
      expect(await second.run(moves, { settled })).toMatchObject({ outcome: 'completed', output });
      expect(second.effects).toEqual([]);
    });

    test.each([
      ['another name', [after]],
      ['another kind', [{ name: 'page' }]],
      ['another input', [{ ...page, input: 'other', catches: true }]],
    ])('fails on %s, and runs nothing', async (_, moves) => {
      const server = await start();
      const end = await server.run(moves, { settled: [journaled(0, page, completed(1, 'old'))] });
      expect([end.code, server.effects]).toEqual(['REPLAY_MISMATCH', []]);
    });

    test('fails if the workflow returns before the journal ends', async () => {
      const server = await start();
      const settled = [journaled(0, plan, completed(1, 1)), journaled(1, page, completed(2, 2))];
      expect((await server.run([plan], { settled })).code).toBe('REPLAY_MISMATCH');
    });

    test('runs an interrupted step again, with the recorded key', async () => {
      const server = await start();
      await server.run([page], { unsettled: [journaled(0, page, { status: 'interrupted' })] });
      expect(server.effects).toMatchObject([{ name: 'page', key: 'recorded-0' }]);
    });

    test('lends the key of an unknown outcome once, to a call with the same input', async () => {
      const server = await start();
      const settled = [journaled(0, page, { position: 1, status: 'unknown_outcome', result: null })];
      const end = await server.run([{ ...page, catches: true }, { ...page, input: 'other' }, page, page], { settled });
      expect(end.output[0]).toBe('unknown');
      expect(server.effects.map(({ key }) => key === 'recorded-0')).toEqual([false, true, false]);
    });

    test('takes the result that a check confirms', async () => {
      const server = await start();
      const end = await server.run([{ ...page, checks: true }], {
        unsettled: [journaled(0, page, { status: 'awaiting_check' })],
      });
      expect([end.output, server.effects, server.settled]).toMatchObject([
        ['check page done'],
        [{ name: 'check page', key: 'recorded-0' }],
        [{ status: 'completed', byCheck: true }],
      ]);
    });

    test.each([
      ['idempotent_retry', 'completed', 'completed', ['check page', 'page']],
      ['unknown_outcome', 'unknown_outcome', 'failed', ['check page']],
      ['hold', 'held', 'released', ['check page']],
    ])('follows the recorded policy %s when a check confirms nothing', async (policy, status, outcome, effects) => {
      const server = await start();
      server.on('check page', () => ({}));
      const end = await server.run([{ ...page, policy: 'idempotent_retry', checks: true }], {
        unsettled: [journaled(0, { ...page, policy }, { status: 'awaiting_check' })],
      });
      expect([server.steps.at(-1).status, end.outcome, server.effectNames]).toEqual([status, outcome, effects]);
    });

    test('makes a call that repeats a carried one of unknown outcome', async () => {
      const server = await start();
      const key = keyOf('page', journaled(0, page).inputHash);
      const end = await server.run([{ ...page, catches: true }, page], {
        carried: [{ key, status: 'unknown_outcome', result: null }],
      });
      expect([end.output[0], server.effects.map((effect) => effect.key)]).toEqual(['unknown', [key]]);
    });

    test('records a carried outcome instead of making the call', async () => {
      const server = await start();
      const carried = [{ key: keyOf('page', journaled(0, page).inputHash), status: 'completed', result: '"earlier"' }];
      const end = await server.run([page], { carried });
      expect([end.output, server.effects, server.settled.length]).toEqual([['earlier'], [], 1]);
    });
  });

  describe('a notice', () => {
    test('that declines a call keeps it from being made, and the run is released', async () => {
      const server = await start();
      server.on('record', (request) => (has('running')(request) ? notice(server.token, 'HAND_OVER', [0]) : undefined));
      expect([(await server.run([page])).outcome, server.effects]).toEqual(['released', []]);
    });

    test('to hand over lets the open call finish, and starts no other', async () => {
      const server = await start();
      server.on('record', () => notice(server.token, 'HAND_OVER'));
      expect((await server.run([page, after])).outcome).toBe('released');
      expect([server.effectNames, server.settled]).toMatchObject([['page'], [{ status: 'completed' }]]);
    });
  });

  describe('the worker', () => {
    test('aborts the steps of a cancelled run, whose unsafe call is then of unknown outcome', async () => {
      const server = await start();
      server.hold('page');
      server.offer([page, after]);
      const effect = await server.reached('page');
      server.directives.cancel = [server.token];
      await server.end();
      await server.until(() => effect.wasAborted);
      expect([server.effectNames, server.settled]).toMatchObject([['page'], [{ status: 'unknown_outcome' }]]);
    });
  });
});

// One command takes another SDK through the whole suite.
if (process.env.BERTHAGE_CONFORMANCE_COMMAND) await import('./worker.full.test');
