// Faults as people write them. The test's agent serves these beside the scripted workflows.
import { AsyncLocalStorage } from 'node:async_hooks';
import { exec, execSync } from 'node:child_process';
import { exit } from 'node:process';
import { setTimeout as pause } from 'node:timers/promises';
import { promisify } from 'node:util';
import { serve, tool, workflow } from '@berthage/sdk';
import { workflows } from './workflows.js';

const audit = async (message) => {
  await pause(1);
  throw new Error(message);
};
const untilAborted = ({ signal }) => pause(600_000, undefined, { signal });
const inStep = (name, work) => workflow(name, (input, ctx) => ctx.step('work', (call) => work(call, input)));

let release;
const released = new Promise((resolve) => (release = resolve));
let throwOutsideAnyRun;
void new Promise((resolve) => (throwOutsideAnyRun = resolve)).then(() => audit('cache down'));

const tenant = new AsyncLocalStorage();
const endings = {
  exit: () => exit(2),
  abort: () => process.abort(),
  kill: () => process.kill(process.pid, 'SIGINT'),
};
const endsProcess = tool('ends_process', {}, (how) => endings[how]());

await serve({
  workflows: [
    ...workflows,
    inStep('forgets_await', (call) => (void audit('audit down'), untilAborted(call))),
    inStep('fails_later', () => void released.then(() => audit('too late'))),
    inStep('releases', () => release()),
    inStep('throws_in_callback', (call) => (setTimeout(() => JSON.parse('{')), untilAborted(call))),
    inStep('wakes_background_job', () => throwOutsideAnyRun()),
    inStep('hangs_on_background_job', (call) => (throwOutsideAnyRun(), untilAborted(call))),
    inStep('fetches', (_, { url }) => fetch(url)),
    inStep('returns_headers', () => new Headers({ etag: '1' })),
    inStep('shells_out', (_, { command }) => promisify(exec)(command)),
    workflow('exits', (how, ctx) => ctx.call(endsProcess, how)),
    workflow('enters_context', (name, ctx) => {
      if (name) tenant.enterWith(name);
      return ctx.step('read', () => tenant.getStore() ?? 'none');
    }),
    workflow('fails_after_its_step', async (how, ctx) => {
      let fail;
      await ctx.step('open', () => {
        const failing = new Promise((resolve) => (fail = resolve));
        void failing.then(() => (how === 'rejects' ? audit('client down') : setTimeout(() => JSON.parse('{'))));
      });
      return ctx.step('use', (call) => {
        // On a replay there is no such client, and nothing goes wrong.
        if (!fail) return 'done';
        fail();
        return how === 'rejects'
          ? new Promise((resolve) => process.once('uncaughtExceptionMonitor', () => resolve('done')))
          : untilAborted(call);
      });
    }),
    inStep('leaves_a_job', (call, { command }) => (execSync(command, { stdio: 'ignore' }), untilAborted(call))),
    workflow('races', async (_, ctx) => {
      const slow = ctx.step('slow', async ({ signal }) => {
        void pause(600_000, undefined, { signal });
        await promisify(exec)('sleep 600');
      });
      return Promise.race([slow, ctx.step('quick', () => pause(20, 'quick'))]);
    }),
  ],
});
