import { expect, test } from 'vitest';
import { endReasons, newAgent, useSharedInstallation } from '../support/fixtures';
import { times, until } from '../support/wait';

const site = useSharedInstallation();

/** Deploys a workflow with this body. `tell` reports to the outside world, and `send` is an unsafe tool that does. */
async function withWorkflow(body, settings) {
  const { agent, world } = await newAgent(site, settings);
  await agent.deploy({
    'worker.js': `
      import { serve, tool, workflow } from '@berthage/sdk';
      const tell = (name, gate, { runId, signal }) =>
        fetch('${world.url}/effect', { method: 'POST', signal, body: JSON.stringify({ name, gate, runId, workerId: process.env.BERTHAGE_WORKER_ID }) }).then(() => name);
      const send = tool('send', {}, (message, call) => tell(message.to, undefined, call));
      const script = workflow('script', async (_, ctx) => { ${body} });
      await serve({ workflows: [script] });`,
  });
  return { agent, world };
}

test.concurrent(
  'a tool gets the input that was journaled, though the caller goes on to change its object',
  async () => {
    const { agent } = await withWorkflow(`
    const message = {};
    return Promise.all(['a', 'b', 'c'].map((to) => ctx.call(send, Object.assign(message, { to }))));`);
    expect((await agent.run([])).output).toEqual(['a', 'b', 'c']);
  },
);

test.concurrent('calling what is not a tool fails the run, and spares the worker', async () => {
  const { agent } = await withWorkflow('return ctx.call(script, 1);');
  const run = await agent.run([]);
  expect([run.error.message, endReasons(run)]).toEqual([expect.stringContaining('script is not a tool'), ['finished']]);
});

test.concurrent('an unsafe call that is not awaited is still made, once, when the worker is draining', async () => {
  const { agent, world } = await withWorkflow(
    `await ctx.step('work', (call) => tell('work', 'go', call));
     void ctx.call(send, { to: 'notify' });
     return 'done';`,
    { drainGraceMs: 60_000 },
  );
  const runId = await agent.submit([]);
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

test.concurrent(
  'a step that loses a race is abandoned, and holds up neither the run nor a suspect that has to move',
  async () => {
    const { agent, world } = await withWorkflow(
      `const inTime = (work) => Promise.race([work, ctx.step('deadline', (call) => tell('deadline', 'never', call))]);
     await inTime(ctx.step('read', (call) => tell('read', 'go', call)));
     return inTime(ctx.call(send, { to: 'notify' }));`,
    );
    const runIds = await Promise.all(times(6, () => agent.submit([])));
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
  },
);
