// The scripted agent, and three workflows that wait, are limited, or are started by a schedule.
import { setTimeout as pause } from 'node:timers/promises';
import { serve, WaitTimeoutError, workflow } from '@berthage/sdk';
import { tell, workflows } from './workflows.js';

const LIMITS = { perKey: 2, total: 3 };

const report = (world, { runId, signal }, effect) => tell(world, '/effect', { runId, ...effect }, signal);

const limited = workflow('limited', { concurrency: LIMITS }, ({ world, key, ms, place }, ctx) =>
  ctx.step('work', async (call) => {
    const from = Date.now();
    await pause(ms);
    // A worker that is frozen meanwhile may lose the run, so the time past the pause does not count.
    await report(world, call, { name: 'work', limitKey: key, from, to: Math.min(Date.now(), from + ms) });
    return { place, runId: call.runId };
  }),
);

const patient = workflow('patient', async ({ world, sleepMs, signals, children }, ctx) => {
  const tellTime = (name) => ctx.step(name, (call) => report(world, call, { name, at: Date.now() }));
  await tellTime('before');
  await ctx.sleep('nap', sleepMs);
  await tellTime('after');

  const answers = [];
  while (answers.length < signals) answers.push(await ctx.waitFor('answer'));
  const results = await Promise.all(
    children.map((child, place) => ctx.run(limited, { world, place, ...child }, { concurrencyKey: child.key })),
  );
  try {
    // Only a signal that was stored twice is left for this wait.
    answers.push(await ctx.waitFor('answer', { timeout: 0 }));
  } catch (error) {
    if (!(error instanceof WaitTimeoutError)) throw error;
  }
  return { answers, results };
});

const tick = workflow('tick', ({ world, schedule }, ctx) =>
  ctx.step('tick', (call) => report(world, call, { name: 'tick', schedule })),
);

await serve({ workflows: [...workflows, limited, patient, tick] });
