import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { encodeError } from './execution/error-record.js';
import { tool, UnknownOutcomeError, workflow } from './index.js';
import { byName } from './registration.js';
import { RunFailedError, RunHeldError, TestRun } from './testing.js';

/** A run that plans, pages once (again if told to), and reports. `effects` is what reached the world. */
function paging(options = {}, { pagesAgain = false, stubs } = {}) {
  const effects = [];
  const page = tool('page', options, (who, call) => (effects.push(call.idempotencyKey), `paged ${who}`));
  const triage = workflow('triage', async (alert, ctx) => {
    const who = await ctx.step('plan', () => (effects.push('plan'), alert.team));
    return ctx.call(page, who).catch((error) => {
      if (!(error instanceof UnknownOutcomeError)) throw error;
      return pagesAgain ? ctx.call(page, who) : 'unknown';
    });
  });
  return { run: new TestRun(triage, { team: 'ops' }, { stubs }), effects };
}

test('runs a workflow to its end, once, and shows its steps', async () => {
  const { run, effects } = paging();
  expect([await run.finish(), await run.finish(), effects.length]).toEqual(['paged ops', 'paged ops', 2]);
  expect(run.steps).toMatchObject([
    { name: 'plan', kind: 'step', status: 'completed', result: 'ops' },
    { name: 'page', kind: 'tool', input: 'ops', result: 'paged ops', idempotencyKey: effects[1] },
  ]);
});

test.each([
  ['unknown_outcome', 'before_effect', 'unknown', 0],
  ['unknown_outcome', 'after_effect', 'unknown', 1],
  ['unknown_outcome', 'after_result', 'paged ops', 1],
  ['idempotent_retry', 'before_effect', 'paged ops', 1],
  ['idempotent_retry', 'after_effect', 'paged ops', 2],
  ['idempotent_retry', 'after_result', 'paged ops', 1],
])(
  'a call under %s that is killed %s gives "%s" and takes effect %i times',
  async (recoveryPolicy, moment, output, times) => {
    const { run, effects } = paging({ recoveryPolicy });
    await run.killAt('page', moment);
    expect(await run.finish()).toBe(output);
    expect(effects).toEqual(['plan', ...Array(times).fill(run.steps[1].idempotencyKey)]);
  },
);

test('can kill again, at a later call of the same tool', async () => {
  const { run, effects } = paging({}, { pagesAgain: true });
  await run.killAt('page');
  await run.killAt('page', 'after_effect', { occurrence: 2 });
  await expect(run.finish()).rejects.toMatchObject({
    constructor: RunFailedError,
    message: expect.stringContaining('may or may not'),
  });
  expect(effects).toEqual(['plan', effects[1], effects[1]]);
});

test('runs the check of a call that was cut off', async () => {
  const { run } = paging({ check: () => ({ result: 'found' }) });
  await run.killAt('page');
  expect(await run.finish()).toBe('found');
});

describe('a held call', () => {
  async function held() {
    const { run } = paging({ recoveryPolicy: 'hold' });
    await run.killAt('page');
    await expect(run.finish()).rejects.toThrow(RunHeldError);
    return run;
  }

  test.each([
    ['succeeded', 'by hand'],
    ['not_applied', 'paged ops'],
  ])('goes on when it is resolved as %s', async (outcome, output) => {
    const run = await held();
    run.resolve('page', outcome, 'by hand');
    expect(await run.finish()).toBe(output);
  });

  test('throws when it is resolved as failed', async () => {
    const run = await held();
    run.resolve('page', 'failed', 'The pager was down.');
    await expect(run.finish()).rejects.toThrow('The pager was down.');
  });
});

test('stubs stand in for steps and tools', async () => {
  const { run, effects } = paging({}, { stubs: { plan: () => 'db', page: (who) => `stubbed ${who}` } });
  expect([await run.finish(), effects]).toEqual(['stubbed db', []]);
});

test('finds a workflow that does not repeat itself', async () => {
  let starts = 0;
  const run = new TestRun(workflow('fickle', (_, ctx) => ctx.step(`step ${++starts}`, () => 1)));
  await run.killAt('step 1', 'after_result');
  await expect(run.finish()).rejects.toMatchObject({ code: 'REPLAY_MISMATCH' });
});

test('says so when the place of a kill is never reached', async () => {
  await expect(paging().run.killAt('pgae')).rejects.toThrow('before call 1 of pgae. Its steps were: plan, page.');
});

describe('maxOpenSteps', () => {
  test('keeps that many steps open, on a replay too', async () => {
    let [open, most] = [0, 0];
    const work = async (number) => {
      most = Math.max(most, ++open);
      await new Promise(setImmediate);
      open--;
      return number;
    };
    const fanOut = workflow('fan_out', { maxOpenSteps: 2 }, (numbers, ctx) =>
      Promise.all(numbers.map((number) => ctx.step('part', () => work(number)))),
    );
    const run = new TestRun(fanOut, [1, 2, 3, 4, 5, 6]);
    await run.killAt('part', 'after_result', { occurrence: 2 });
    expect([await run.finish(), most]).toEqual([[1, 2, 3, 4, 5, 6], 2]);
  });

  test('starts another step when none has ended for a minute', async () => {
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    onTestFinished(() => void vi.useRealTimers());
    let produce;
    const pipe = workflow('pipe', { maxOpenSteps: 1 }, (_, ctx) =>
      Promise.all([
        ctx.step('consume', () => new Promise((resolve) => (produce = resolve))),
        ctx.step('produce', () => (produce('item'), 'sent')),
      ]),
    );
    const run = new TestRun(pipe);
    const output = run.finish();
    await vi.waitUntil(() => produce, { interval: 1 });
    expect(run.steps).toHaveLength(1);
    vi.advanceTimersByTime(60_000);
    expect(await output).toEqual(['item', 'sent']);
  });

  test('makes a waiting unsafe call after the workflow has returned, and drops a waiting step', async () => {
    const made = [];
    const send = tool('send', {}, (to) => made.push(to));
    const forget = workflow('forget', { maxOpenSteps: 1 }, (_, ctx) => {
      void ctx.call(send, 'a');
      void ctx.step('note', () => made.push('note'));
      void ctx.call(send, 'b');
    });
    await new TestRun(forget).finish();
    expect(made).toEqual(['a', 'b']);
  });
});

test('an error that is cut down to the limit still says that its call took effect', () => {
  const error = Object.assign(new Error('x'.repeat(2000)), { tookEffect: true });
  expect(encodeError(error, 1024)).toMatch(/^\{"tookEffect":true,"name":"Error"/);
});

test.each([
  ['needs a function', (ctx) => ctx.step('pay', Promise.resolve(1))],
  ['unknown option recoveryPolicy', (ctx) => ctx.step('pay', () => 1, { recoveryPolicy: 'hold' })],
  ['The retry of pay must be like', (ctx) => ctx.step('pay', () => 1, { retry: 3 })],
  ['The retry of pay must be like', () => tool('pay', { retry: { maxAttempts: 3, delay: 5 } }, () => 1)],
  ['unknown option memoryMb. The options are input, memoryMib', () => workflow('w', { memoryMb: 1 }, () => 1)],
  ['memoryMib of the workflow w must be a whole number', () => workflow('w', { memoryMib: '1GB' }, () => 1)],
  ['maxOpenSteps of the workflow w must be a whole number', () => workflow('w', { maxOpenSteps: 0 }, () => 1)],
  ['must be like { memoryMib: 512 }, not 512', () => workflow('w', 512, () => 1)],
  ['needs a function, as its last argument', () => workflow('w', () => 1, { memoryMib: 512 })],
  ['needs a function, as its last argument', () => workflow('w', { memoryMib: 512 })],
  ['must be like { workflows', () => byName(undefined)],
  ['must be like { workflows', () => byName([() => 'hello'])],
])('misuse is named: %s (%#)', async (message, misuse) => {
  await expect(new TestRun(workflow('odd', (_, ctx) => misuse(ctx))).finish()).rejects.toThrow(message);
});

test('live output shows a reset after a kill, and nothing from a step that is over', async () => {
  let late;
  const talk = workflow('talk', async (_, ctx) => {
    await ctx.step('talk', ({ emit }) => {
      late = emit;
      emit(new Date(0));
    });
    await ctx.step('after', () => late('late'));
    await ctx.step('odd', ({ emit }) => emit(1n));
  });
  const run = new TestRun(talk, null);
  await run.killAt('talk');
  await expect(run.finish()).rejects.toThrow('A chunk of odd cannot be stored as JSON');
  const chunk = { type: 'chunk', stepId: '0', value: '1970-01-01T00:00:00.000Z' };
  expect(run.liveOutput).toEqual([chunk, { type: 'reset', stepId: '0' }, chunk]);
});

test("a copy of a step's call has the step's own signal, and nothing but the documented fields", async () => {
  const calls = [];
  const keep = (call) => void calls.push({ call, copy: { ...call } });
  await new TestRun(workflow('copies', (_, ctx) => Promise.all([ctx.step('a', keep), ctx.step('b', keep)]))).finish();
  const [first, second] = calls;
  expect(Reflect.ownKeys(first.copy)).toEqual(['idempotencyKey', 'runId', 'tryNumber', 'emit', 'signal']);
  expect(first.copy.signal).toBeInstanceOf(AbortSignal);
  expect(first.copy.signal).toBe(first.call.signal);
  expect(second.copy.signal).not.toBe(first.call.signal);
});
