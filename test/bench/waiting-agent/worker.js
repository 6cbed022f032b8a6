// Apart from the benchmark's other agent, which also has to run on SDKs that have no waits.
import { setTimeout as pause } from 'node:timers/promises';
import { serve, workflow } from '@berthage/sdk';

async function threeSteps({ number }, ctx) {
  const first = await ctx.step('first', () => number + 1);
  const second = await ctx.step('second', () => first + 1);
  return ctx.step('third', () => second + 1);
}

const tellTime = (ctx) => ctx.step('woke', () => Date.now());

const signalled = workflow('signalled', (_, ctx) => ctx.waitFor('go').then(() => tellTime(ctx)));

const sleeps = workflow('sleeps', ({ until }, ctx) => ctx.sleep('nap', new Date(until)).then(() => tellTime(ctx)));

const child = workflow('child', (number, ctx) => ctx.step('add', () => number + 1));

const parent = workflow('parent', async ({ children }, ctx) => {
  const results = await Promise.all(Array.from({ length: children }, (_, number) => ctx.run(child, number)));
  return results.reduce((sum, result) => sum + result, 0);
});

const limited = workflow('limited', { concurrency: { perKey: 2, total: 20 } }, (input, ctx) =>
  input.pauseMs ? ctx.step('pause', () => pause(input.pauseMs)) : threeSteps(input, ctx),
);

await serve({ workflows: [workflow('steps', threeSteps), signalled, sleeps, child, parent, limited] });
