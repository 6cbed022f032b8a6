import { describe, expect, test } from 'vitest';
import { deployedAgent, http, useSharedAgent, useSharedInstallation } from '../support/fixtures';
import { testsInStep } from '../support/in-step';
import { finished, scriptedWorkers, step } from '../support/scripted-worker';
import { until } from '../support/wait';

const site = useSharedInstallation();
const sharedAgent = useSharedAgent(site);

describe('replay', () => {
  const testInStep = testsInStep();

  /** Runs the moves, kills the worker after them, and lets another replay them. One kill serves all these tests. */
  async function replayed({ agent, world }, together, moves) {
    const runId = await agent.submit([...moves, { name: 'pause', gate: 'resume' }]);
    const [call] = await world.reached('pause');
    await together(() => agent.signal(call));
    await until(async () => (await agent.get(runId)).attempts[0].endReason);
    world.open('resume');
    return agent.ended(runId);
  }

  testInStep('gives each parallel branch its own results, whichever finished first', async (together) => {
    const { agent, world } = await sharedAgent();
    const branch = (id, gate) => [
      { name: 'fetch', gate, does: 'return', amount: `fetched ${id}` },
      { name: 'charge', policy: 'default', input: id, does: 'return', amount: `charged ${id}` },
    ];
    const run = replayed({ agent, world }, together, [{ together: [branch('a', 'slow'), branch('b')] }]);
    await world.reached('charge');
    world.open('slow');
    expect((await run).output[0]).toEqual([
      ['fetched a', 'charged a'],
      ['fetched b', 'charged b'],
    ]);
    expect(world.of('charge')).toHaveLength(2);
  });

  testInStep('shows the first run and the replay the same value, or the same clear error', async (together) => {
    const deployed = await sharedAgent();
    const odd = [
      ...['bytes', 'cycle', 'undefined', 'date'].map((amount) => ({ does: 'returnOdd', amount })),
      { does: 'returnText', amount: 5 << 20 },
      { does: 'throw', amount: 'no' },
    ];
    const moves = odd.map((move) => ({ ...move, name: 'odd', policy: 'default', catches: true, described: true }));
    const first = await deployed.agent.run(moves);
    expect(first.output).toEqual([
      'object {"type":"Buffer","data":[1]}',
      expect.stringMatching(/The result of odd cannot be stored as JSON: .*circular/),
      'undefined undefined',
      'string "1970-01-01T00:00:00.000Z"',
      'RangeError: The result of odd is 5 MiB, which is above the limit of 4 MiB.',
      'RangeError: no',
    ]);
    expect((await replayed(deployed, together, moves)).output.slice(0, -1)).toEqual(first.output);
    expect(deployed.world.of('odd')).toHaveLength(2 * moves.length);
  });

  testInStep('fails the run when a tool is called with another input', async (together) => {
    const run = await replayed(await sharedAgent(), together, [
      { name: 'random', policy: 'default', randomInput: true, catches: true },
    ]);
    expect(run.error).toMatchObject({
      code: 'REPLAY_MISMATCH',
      message: expect.stringContaining('random was called with another input'),
    });
  });

  testInStep('gives awkward text back unchanged in an input, a result and an error', async (together) => {
    const awkward = 'a\0b \\u0000 \ud800 😀';
    const { agent, world } = await sharedAgent();
    expect(
      (
        await replayed({ agent, world }, together, [
          { name: 'text', policy: 'default', input: awkward, does: 'return', amount: awkward },
        ])
      ).output[0],
    ).toBe(awkward);
    expect(world.of('text')).toHaveLength(1);
    expect((await agent.run([{ name: 'fails', does: 'throw', amount: awkward }])).error.message).toBe(
      `RangeError: ${awkward}`,
    );
  });
});

test('using ctx inside a step is an error', async () => {
  const { agent } = await sharedAgent();
  expect((await agent.run([{ name: 'outer', nests: true }])).error.message).toContain('ctx was used inside outer');
});

test('awkward text is refused clearly in a step name, and never split by a truncation', async () => {
  const { agent } = await sharedAgent();
  for (const name of ['a\0b', '\ud800'])
    expect((await agent.run([{ name }])).error.message).toContain('no NUL or lone surrogate');
  expect((await agent.steps((await agent.run([{ name: '\\u0000' }])).id))[0].name).toBe('\\u0000');
  const { error } = await agent.run([{ name: 'long', does: 'throw', amount: `x${'😀'.repeat(5000)}` }]);
  expect([error.message.isWellFormed(), error.message.endsWith('😀…')]).toEqual([true, true]);
});

test('an input keeps its key order and its 64-bit numbers', async () => {
  const { agent } = await sharedAgent();
  const input = '{"2":1,"1":12345678901234567890,"z":1.50}';
  const { text } = await http(site)
    .post(`${agent.path}/runs?wait=60`)
    .type('json')
    .send(`{"input": ${input}, "workflow": "echo"}`)
    .expect(200);
  expect(text).toContain(`"input":${input}`);
});

test('a run that heeds its signal leaves the worker alone, and its unsafe call is of unknown outcome', async () => {
  const { agent, world } = await deployedAgent(site);
  const runId = await agent.submit([{ name: 'pay', gate: 'never', policy: 'default' }]);
  const [{ workerId }] = await world.reached('pay');
  await agent.call('cancelRun', { runId });
  await agent.journalShows(runId, 'unknown_outcome');
  expect((await agent.run([])).attempts).toMatchObject([{ workerId }]);
});

test('a queued run is cancelled without ever starting, and a completed one cannot be', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const [first, second] = [await agent.submit([]), await agent.submit([])];
  expect(await agent.call('cancelRun', { runId: second })).toMatchObject({ status: 'cancelled', attempts: [] });
  await worker.play([]);
  expect((await agent.refusal('cancelRun', { runId: first })).code).toBe('INVALID_STATE');
});

describe('server-sent events', () => {
  const follow = (runId) =>
    fetch(`${site.url}/v1/runs/${runId}/events`, { headers: { authorization: `Bearer ${site.token}` } });

  test('follow a run until it ends', async () => {
    const { agent, worker } = await scriptedWorkers(site);
    await agent.submit([]);
    const { token, runId } = await worker.take();
    await worker.write(token, [step(0, { name: 'one', status: 'running' })]);
    const response = await follow(runId);
    await worker.write(token, [finished(0, '1', { name: 'one' })]);
    await worker.write(token, [finished(1, '2', { name: 'two' })], { outcome: 'completed' });
    const events = [...(await response.text()).matchAll(/event: (\w+)\ndata: (.*)/g)].map(
      ([, kind, data]) => `${JSON.parse(data).name ?? kind} ${JSON.parse(data).status}`,
    );
    expect(events.slice(0, 2)).toEqual(['one running', 'run running']);
    expect(events).toEqual(expect.arrayContaining(['one completed', 'two completed']));
    expect(events.at(-1)).toBe('run completed');
  });

  test('follow a step that stays open while later ones end, and send no step twice alike', async () => {
    const { agent, worker } = await scriptedWorkers(site);
    await agent.submit([]);
    const { token, runId } = await worker.take();
    await worker.write(token, [
      step(0, { name: 'slow', status: 'running' }),
      finished(1, '1', { name: 'a', position: 1, calledAfter: 0 }),
      finished(2, '2', { name: 'b', position: 2, calledAfter: 1 }),
    ]);
    const response = await follow(runId);
    await worker.write(token, [finished(0, '3', { name: 'slow', position: 3 })], { outcome: 'completed' });
    const steps = [...(await response.text()).matchAll(/event: step\ndata: (.*)/g)].map(([, data]) => JSON.parse(data));
    expect(steps.map(({ name, status }) => `${name} ${status}`)).toEqual([
      'slow running',
      'a completed',
      'b completed',
      'slow completed',
    ]);
  });
});
