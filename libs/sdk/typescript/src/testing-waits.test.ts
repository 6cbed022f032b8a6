import { expect, test } from 'vitest';
import { z } from 'zod';
import { tool, workflow } from './index.js';
import { RunWaitingError, TestRun } from './testing.js';

const Page = z.object({ text: z.string().transform(async (text) => text.split(' ')) });
const count = workflow('count', { input: Page }, ({ text }, ctx) => ctx.step('words', () => text.length));
const review = workflow('review', async (texts, ctx) => {
  const counts = await Promise.all(texts.map((text) => ctx.run(count, { text }).catch(({ code }) => code)));
  await ctx.sleep('cool_off', '1d');
  return [counts, await ctx.waitFor('approval')];
});

test('children run, time is skipped, and a signal is taken', async () => {
  const run = new TestRun(review, ['two words', 7]);
  await run.skipTime('23h');
  expect(run.waitingFor).toBe('time');
  await run.skipTime('1h');
  expect(run.waitingFor).toBe('signal');
  await expect(run.finish()).rejects.toThrow(RunWaitingError);
  run.signal('approval', true);
  expect(await run.finish()).toEqual([[2, 'INVALID_INPUT'], true]);
  expect(() => run.signal('approval')).toThrow('The run has ended');
});

test('a stub stands in for a child, and an early signal is kept', async () => {
  const run = new TestRun(review, ['a'], { stubs: { count: ({ text }) => `${text}!` } });
  run.signal('approval', 1);
  expect(await run.finish()).toEqual([['a!'], 1]);
});

test('input that fails the schema fails the run before any step, and names the fields', async () => {
  const run = new TestRun(count, { text: 7 });
  const message = expect.stringMatching(/^The input of count is not valid: text: .*string/);
  await expect(run.finish()).rejects.toMatchObject({ code: 'INVALID_INPUT', message });
  expect(run.steps).toEqual([]);
  expect(() => workflow('count', { input: {} }, () => 1)).toThrow('must be a Standard Schema');
});

test('retry delays and timeouts are skipped, and the end of a parent cancels its child', async () => {
  const flaky = tool('flaky', { retry: { maxAttempts: 3, delayMs: 30_000 } }, (_, { tryNumber }) => {
    if (tryNumber < 3) throw new Error('busy');
    return tryNumber;
  });
  const parent = workflow('parent', async (_, ctx) => [
    await ctx.call(flaky, null),
    await Promise.race([ctx.run('review', []), ctx.waitFor('never', { timeout: '1h' }).catch(({ name }) => name)]),
  ]);
  const run = new TestRun(parent, null, { workflows: [review] });
  expect(await run.finish()).toEqual([3, 'WaitTimeoutError']);
  await expect(run.children[0].finish()).rejects.toMatchObject({ code: 'CANCELLED' });
});
