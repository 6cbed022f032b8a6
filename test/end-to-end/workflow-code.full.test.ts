import { expect, test } from 'vitest';
import { endReasons, useSharedAgent, useSharedInstallation } from '../support/fixtures';
import { times, until } from '../support/wait';

const site = useSharedInstallation();

const WORKER = `
  import { serve, tool, workflow } from '@berthage/sdk';
  const tell = (world, name, gate, { runId, signal }) =>
    fetch(world + '/effect', { method: 'POST', signal, body: JSON.stringify({ name, gate, runId, workerId: process.env.BERTHAGE_WORKER_ID }) }).then(() => name);
  const send = tool('send', {}, ({ world, to }, call) => tell(world, to, undefined, call));

  const reusesInput = workflow('reuses-input', ({ world }, ctx) => {
    const message = { world };
    return Promise.all(['a', 'b', 'c'].map((to) => ctx.call(send, Object.assign(message, { to }))));
  });
  const script = workflow('script', (_, ctx) => ctx.call(script, 1));
  const doesNotAwait = workflow('does-not-await', async ({ world }, ctx) => {
    await ctx.step('work', (call) => tell(world, 'work', 'go', call));
    void ctx.call(send, { world, to: 'notify' });
    return 'done';
  });
  const races = workflow('races', async ({ world }, ctx) => {
    const inTime = (work) => Promise.race([work, ctx.step('deadline', (call) => tell(world, 'deadline', 'never', call))]);
    await inTime(ctx.step('read', (call) => tell(world, 'read', 'go', call)));
    return inTime(ctx.call(send, { world, to: 'notify' }));
  });
  await serve({ workflows: [reusesInput, script, doesNotAwait, races] });`;
const sharedAgent = useSharedAgent(site, { files: { 'worker.js': WORKER }, drainGraceMs: 60_000 });

test('a tool gets the input that was journaled, though the caller goes on to change its object', async () => {
  const { agent } = await sharedAgent();
  expect((await agent.run([], { workflow: 'reuses-input' })).output).toEqual(['a', 'b', 'c']);
});

test('calling what is not a tool fails the run, and spares the worker', async () => {
  const { agent } = await sharedAgent();
  const run = await agent.run([]);
  expect([run.error.message, endReasons(run)]).toEqual([expect.stringContaining('script is not a tool'), ['finished']]);
});

test('an unsafe call that is not awaited is still made, once, when the worker is draining', async () => {
  const { agent, world } = await sharedAgent();
  const runId = await agent.submit([], { workflow: 'does-not-await' });
  await world.reached('work');
  await agent.resize('small-1x');
  world.open('go');
  const run = await agent.ended(runId);
  expect([run.output, endReasons(run), world.effects.map(({ name }) => name)]).toEqual([
    'done',
    ['planned', 'finished'],
    ['work', 'notify'],
  ]);
});

test('a step that loses a race is abandoned, and holds up neither the run nor a suspect that has to move', async () => {
  const { agent, world } = await sharedAgent();
  const runIds = await Promise.all(times(6, () => agent.submit([], { workflow: 'races' })));
  for (const runId of runIds) await agent.journalShows(runId, 'running', 'running');
  await agent.signal((await world.reached('read', 6))[0]);
  await until(() => world.of('read').length > 6);
  world.open('go');

  expect((await agent.allEnded(runIds)).map(({ output }) => output)).toEqual(times(6, () => 'notify'));
  expect(world.of('notify')).toHaveLength(6);
  expect((await agent.steps(runIds[0])).map(({ status }) => status)).toEqual([
    'completed',
    'abandoned',
    'completed',
    'abandoned',
  ]);
});
