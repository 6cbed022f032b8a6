import { randomBytes } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';
import { serve, tool, workflow } from '@berthage/sdk';
import { answerAt, converse } from './conversation.js';
import { report } from './report.js';

const steps = workflow('steps', async ({ number }, ctx) => {
  const first = await ctx.step('first', () => number + 1);
  const second = await ctx.step('second', () => first + 1);
  return ctx.step('third', () => second + 1);
});

const act = tool('act', { recoveryPolicy: 'unknown_outcome' }, answerAt);

const agent = workflow('agent', ({ number }, ctx) =>
  converse(number, (turn, isUnsafe) => (isUnsafe ? ctx.call(act, turn) : ctx.step('answer', () => answerAt(turn)))),
);

const reports = workflow('reports', ({ url }, ctx) => ctx.step('report', () => report(url)));

/** Writes a journal of so many MiB and dies. The process that resumes it answers with what it read and its own peak. */
const resumes = workflow('resumes', async ({ journalMib }, ctx) => {
  let [wroteHere, bytes] = [false, 0];
  const mebibyte = () => ((wroteHere = true), randomBytes(0.75 * 2 ** 20).toString('base64'));
  for (let step = 0; step < journalMib; step++) bytes += (await ctx.step('write', mebibyte)).length;
  if (wroteHere) process.kill(process.pid, 'SIGKILL');
  return { readMib: bytes / 2 ** 20, peakMib: process.resourceUsage().maxRSS / 1024 };
});

/** Emits its number and the time, at a steady rate. */
const streams = workflow('streams', ({ count, everyMs }, ctx) =>
  ctx.step('stream', async ({ emit }) => {
    const start = performance.now() + Math.random() * everyMs;
    for (let number = 0; number < count; number++) {
      await pause(Math.max(0, Math.round(start + number * everyMs - performance.now())));
      emit([number, performance.timeOrigin + performance.now()]);
    }
  }),
);

await serve({ workflows: [steps, agent, streams, reports, resumes] });
