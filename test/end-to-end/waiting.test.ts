import { describe, expect, test } from 'vitest';
import { useSharedAgent, useSharedInstallation } from '../support/fixtures';
import { does } from '../support/moves';
import { times } from '../support/wait';

const site = useSharedInstallation();

const WITH_A_SCHEMA = `import { serve, workflow } from '@berthage/sdk';
  import { workflows } from './workflows.js';
  const validate = ({ name }) =>
    typeof name === 'string' ? { value: name.trim() } : { issues: [{ message: 'must be text', path: ['name'] }] };
  const input = { '~standard': { version: 1, vendor: 'test', validate } };
  const greet = workflow('greet', { input }, (name, ctx) => ctx.step('greet', () => name));
  await serve({ workflows: [...workflows, greet] });`;

describe.concurrent('on one worker with one place', () => {
  const shared = useSharedAgent(site, { concurrency: 1, maxReplicas: 1, files: { 'worker.js': WITH_A_SCHEMA } });

  test('input that fails the schema fails the run before any step, and can be found by its code', async () => {
    const { agent } = await shared();
    const greet = (name) => agent.run([], { workflow: 'greet', input: { name } });
    const run = await greet(7);
    expect(run).toMatchObject({ status: 'failed', stepCount: 0, attempts: [{ charged: false }] });
    expect(run.error).toMatchObject({ code: 'INVALID_INPUT', message: expect.stringContaining('name: must be text') });
    const { items } = await agent.call('listRuns', { query: { errorCode: 'INVALID_INPUT' } });
    expect(items).toMatchObject([{ id: run.id }]);
    expect((await greet(' Ada ')).output).toBe('Ada');
  });

  test('runs that wait for an approval leave the place to others, and go on with the signal', async () => {
    const { agent, world } = await shared();
    const moves = [
      { name: 'draft' },
      { waitFor: 'approval', options: { timeout: '3d' } },
      { name: 'send', policy: 'default' },
    ];
    const runIds = await Promise.all(times(3, () => agent.submit(moves)));
    for (const runId of runIds) expect(await agent.becomes(runId, 'waiting')).toMatchObject({ waitingFor: 'signal' });
    expect((await agent.run([{ name: 'other' }])).status).toBe('completed');

    for (const runId of runIds) await agent.call('signalRun', { runId, body: { name: 'approval', value: runId } });
    await agent.allEnded(runIds);
    expect(world.of('draft')).toHaveLength(3);
    expect(
      world
        .of('send')
        .map(({ saw }) => saw)
        .sort(),
    ).toEqual(runIds.toSorted());
  });

  test('a sleep ends no sooner than its time, and a wait that times out throws', async () => {
    const { agent } = await shared();
    const until = new Date(Date.now() + 1200).toISOString();
    const late = { waitFor: 'answer', options: { timeout: 10 }, catches: true };
    const run = await agent.run([
      { name: 'nap', sleep: { until } },
      late,
      { name: 'bad', sleep: { until: 'never' }, catches: true },
    ]);
    expect(run.output).toEqual([
      null,
      expect.stringMatching(/^WaitTimeoutError/),
      expect.stringMatching(/bad.*Invalid Date/),
    ]);
    const [nap] = await agent.steps(run.id);
    expect(nap).toMatchObject({ kind: 'sleep', status: 'completed' });
    expect(nap.endedAt >= until).toBe(true);
  });

  test('a race’s losing timer does not keep the run open, and the winner is the same on each replay', async () => {
    const { agent } = await shared();
    const race = { race: [[{ name: 'limit', sleep: '1d' }], [{ waitFor: 'a' }], [{ waitFor: 'b' }]] };
    const runId = await agent.submit([race, { waitFor: 'end' }]);
    await agent.becomes(runId, 'waiting');
    for (const name of ['b', 'a', 'end']) await agent.call('signalRun', { runId, body: { name, value: name } });
    expect(await agent.ended(runId)).toMatchObject({ status: 'completed', output: [['b'], 'end'] });
  });

  test('a parent and its descendants finish, and a failed child throws', async () => {
    const { agent, world } = await shared();
    const failing = { child: [does('throw', 'no pages')], catches: true };
    const run = await agent.run([{ fanOut: 20 }, { child: [{ child: [{ name: 'leaf' }] }] }, failing]);
    expect(run.output).toEqual([times(20, (at) => at), [[1]], expect.stringMatching(/^ChildRunError: .*no pages/)]);
    expect(world.of('leaf')).toHaveLength(1);
    expect((await agent.call('listRuns', { query: { parentId: run.id } })).items).toHaveLength(22);
  });

  test('a long delay between tries is a wait, which repeats no try and no earlier step', async () => {
    const { agent, world } = await shared();
    const run = await agent.run([
      { name: 'first' },
      does('throwUntilTry', 2, { policy: 'default', retry: { maxAttempts: 2, delayMs: 1001 } }),
    ]);
    expect(run).toMatchObject({ output: [1, 2], stepCount: 2, attempts: { length: 2 } });
    expect(world.effects.map(({ name, tryNumber }) => `${name} ${tryNumber}`)).toEqual([
      'first 1',
      'throwUntilTry 1',
      'throwUntilTry 2',
    ]);
  });
});
