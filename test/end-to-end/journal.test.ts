import { describe, expect, test } from 'vitest';
import { charges, deployedAgent, endReasons, http, useInstallation } from '../support/fixtures';
import { times, until } from '../support/wait';

const site = useInstallation({ env: { BERTHAGE_CANCEL_GRACE_MS: '500' } });
const pauseHere = { name: 'pause', gate: 'resume' };

/** Runs the moves, kills the worker after them, and lets another replay them. */
async function replayed({ agent, world }, moves) {
  const runId = await agent.submit([...moves, pauseHere]);
  await agent.signal((await world.reached('pause'))[0]);
  await until(async () => (await agent.get(runId)).attempts[0].endReason);
  world.open('resume');
  return agent.ended(runId);
}

describe('replay', () => {
  test('gives each parallel branch its own results, whichever finished first', async () => {
    const { agent, world } = await deployedAgent(site);
    const branch = (id, gate) => [
      { name: 'fetch', gate, does: 'return', amount: `fetched ${id}` },
      { name: 'charge', policy: 'default', input: id, does: 'return', amount: `charged ${id}` },
    ];
    const run = replayed({ agent, world }, [{ together: [branch('a', 'slow'), branch('b')] }]);
    await world.reached('charge');
    world.open('slow');
    expect((await run).output[0]).toEqual([
      ['fetched a', 'charged a'],
      ['fetched b', 'charged b'],
    ]);
    expect(world.of('charge')).toHaveLength(2);
  });

  test('shows the first run and the replay the same value, or the same clear error', async () => {
    const deployed = await deployedAgent(site);
    const odd = [
      ...['bigint', 'cycle', 'undefined', 'date'].map((amount) => ({ does: 'returnOdd', amount })),
      { does: 'returnText', amount: 5 << 20 },
      { does: 'throw', amount: 'no' },
    ];
    const moves = odd.map((move) => ({ ...move, name: 'odd', policy: 'default', catches: true, described: true }));
    const first = await deployed.agent.run(moves);
    expect(first.output).toEqual([
      expect.stringMatching(/The result of odd cannot be stored as JSON: .*BigInt/),
      expect.stringMatching(/The result of odd cannot be stored as JSON: .*circular/),
      'undefined undefined',
      'string "1970-01-01T00:00:00.000Z"',
      'RangeError: The result of odd is 5 MiB, which is above the limit of 4 MiB.',
      'RangeError: no',
    ]);
    expect((await replayed(deployed, moves)).output.slice(0, -1)).toEqual(first.output);
    expect(deployed.world.of('odd')).toHaveLength(2 * moves.length);
  });

  test('reads a journal larger than the worker, a page at a time', async () => {
    await site.call('createSize', { body: { name: 'tiny', cpuMillis: 1000, memoryMib: 128 } });
    const deployed = await deployedAgent(site, { size: 'tiny' });
    const run = await replayed(
      deployed,
      times(140, () => ({ name: 'large', does: 'returnText', amount: 1 << 20, described: true })),
    );
    expect([run.status, endReasons(run).length]).toEqual(['completed', 2]);
    expect(deployed.world.of('large')).toHaveLength(140);
  });

  test('fails the run when a tool is called with another input', async () => {
    const run = await replayed(await deployedAgent(site), [
      { name: 'random', policy: 'default', randomInput: true, catches: true },
    ]);
    expect(run.error).toMatchObject({
      code: 'REPLAY_MISMATCH',
      message: expect.stringContaining('random was called with another input'),
    });
  });
});

test('using ctx inside a step is an error', async () => {
  const { agent } = await deployedAgent(site);
  expect((await agent.run([{ name: 'outer', nests: true }])).error.message).toContain('ctx was used inside outer');
});

describe('awkward text', () => {
  const awkward = 'a\0b \\u0000 \ud800 😀';

  test('comes back unchanged in an input, a result and an error', async () => {
    const { agent, world } = await deployedAgent(site);
    expect(
      (
        await replayed({ agent, world }, [
          { name: 'text', policy: 'default', input: awkward, does: 'return', amount: awkward },
        ])
      ).output[0],
    ).toBe(awkward);
    expect(world.of('text')).toHaveLength(1);
    expect((await agent.run([{ name: 'fails', does: 'throw', amount: awkward }])).error.message).toBe(
      `RangeError: ${awkward}`,
    );
  });

  test('is refused clearly in a step name, and never split by a truncation', async () => {
    const { agent } = await deployedAgent(site);
    for (const name of ['a\0b', '\ud800'])
      expect((await agent.run([{ name }])).error.message).toContain('no NUL or lone surrogate');
    expect((await agent.steps((await agent.run([{ name: '\\u0000' }])).id))[0].name).toBe('\\u0000');
    const { error } = await agent.run([{ name: 'long', does: 'throw', amount: `x${'😀'.repeat(5000)}` }]);
    expect([error.message.isWellFormed(), error.message.endsWith('😀…')]).toEqual([true, true]);
  });

  test('an input keeps its key order and its 64-bit numbers', async () => {
    const { agent } = await deployedAgent(site);
    const input = '{"2":1,"1":12345678901234567890,"z":1.50}';
    const { text } = await http(site)
      .post(`${agent.path}/runs?wait=60`)
      .type('json')
      .send(`{"input": ${input}, "workflow": "echo"}`)
      .expect(200);
    expect(text).toContain(`"input":${input}`);
  });
});

describe('cancel and timeout', () => {
  test.each([
    ['a cancelled run', 'cancelled', undefined],
    ['a run that times out', 'failed', 2000],
  ])('end %s that never yields, and its neighbour finishes uncharged', async (_, status, timeoutMs) => {
    const { agent, world } = await deployedAgent(site, { drainGraceMs: 100 });
    const neighbour = await agent.submit([{ name: 'neighbour', gate: 'go' }]);
    await world.reached('neighbour');
    const runId = await agent.submit([{ name: 'spin', does: 'spin', policy: 'default' }, { name: 'after' }], {
      timeoutMs,
    });
    await world.reached('spin');
    if (timeoutMs === undefined) await agent.cli(`runs cancel ${runId}`);

    await world.reached('neighbour', 2);
    world.open('go');
    const finished = await agent.ended(neighbour);
    expect([finished.status, endReasons(finished), charges(finished)]).toEqual([
      'completed',
      ['planned', 'finished'],
      0,
    ]);
    const run = await agent.get(runId);
    expect([run.status, run.error?.code, endReasons(run)]).toEqual([status, timeoutMs && 'TIMED_OUT', ['planned']]);
    expect(world.of('after')).toEqual([]);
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
    const { agent, world } = await deployedAgent(site, { concurrency: 1 });
    const first = await agent.submit([{ name: 'first', gate: 'go' }]);
    const second = await agent.submit([{ name: 'second' }]);
    expect(await agent.call('cancelRun', { runId: second })).toMatchObject({ status: 'cancelled', attempts: [] });
    world.open('go');
    await agent.ended(first);
    expect((await agent.refusal('cancelRun', { runId: first })).code).toBe('INVALID_STATE');
  });
});

test('a run can be followed as server-sent events until it ends', async () => {
  const { agent, world } = await deployedAgent(site);
  const runId = await agent.submit([{ name: 'one', gate: 'go' }, { name: 'two' }]);
  await agent.journalShows(runId, 'running');
  const response = await fetch(`${site.url}/v1/runs/${runId}/events`, {
    headers: { authorization: `Bearer ${site.token}` },
  });
  world.open('go');
  const events = [...(await response.text()).matchAll(/event: (\w+)\ndata: (.*)/g)].map(
    ([, kind, data]) => `${JSON.parse(data).name ?? kind} ${JSON.parse(data).status}`,
  );
  expect(events.slice(0, 2)).toEqual(['one running', 'run running']);
  expect(events).toEqual(expect.arrayContaining(['one completed', 'two completed']));
  expect(events.at(-1)).toBe('run completed');
});

test('a step that stays open while later ones end is followed to its end, and no step is sent twice alike', async () => {
  const { agent, world } = await deployedAgent(site);
  const runId = await agent.submit([{ together: [[{ name: 'slow', gate: 'go' }], [{ name: 'a' }, { name: 'b' }]] }]);
  await agent.journalShows(runId, 'running', 'completed', 'completed');
  const response = await fetch(`${site.url}/v1/runs/${runId}/events`, {
    headers: { authorization: `Bearer ${site.token}` },
  });
  world.open('go');
  const steps = [...(await response.text()).matchAll(/event: step\ndata: (.*)/g)].map(([, data]) => JSON.parse(data));
  expect(steps.map(({ name, status }) => `${name} ${status}`)).toEqual([
    'slow running',
    'a completed',
    'b completed',
    'slow completed',
  ]);
});

describe('with small limits', () => {
  const limited = useInstallation({
    env: {
      BERTHAGE_MAX_JOURNAL_BYTES: '10000',
      BERTHAGE_MAX_JOURNAL_STEPS: '10',
      BERTHAGE_MAX_QUEUED_RUNS: '3',
      BERTHAGE_MAX_EVENT_STREAMS: '1',
      BERTHAGE_MAX_ENVIRONMENTS: '3',
    },
  });

  test.each([
    ['bytes', (share) => [{ name: 'big', does: 'returnText', amount: 10_000 * share }, { name: 'last' }], '9.8 KiB'],
    ['steps', (share) => times(10 * share, () => ({ name: 'one' })), '10 steps'],
  ])('a journal warns at 80% of its %s, and fails its run past them', async (_, movesFor, limit) => {
    const { agent } = await deployedAgent(limited);
    expect(await agent.run(movesFor(0.7))).toMatchObject({ status: 'completed', warnings: [] });
    expect(await agent.run(movesFor(0.8))).toMatchObject({
      status: 'completed',
      warnings: [expect.stringContaining(limit)],
    });
    expect((await agent.run(movesFor(1.2))).error).toMatchObject({
      code: 'JOURNAL_TOO_LARGE',
      message: expect.stringContaining(limit),
    });
  });

  test('a full queue turns new runs away, but not a repeat, and says when to come back', async () => {
    const { agent } = await deployedAgent(limited);
    await agent.call('stopEnvironment');
    await agent.settlesAt(0);
    const keyed = () =>
      http(limited).post(`${agent.path}/runs`).set('idempotency-key', 'once').send({ workflow: 'echo' });
    const { id } = (await keyed()).body;
    for (let run = 0; run < 2; run++) await agent.submit([]);
    expect((await keyed().expect(202)).body.id).toBe(id);
    const { body } = await http(limited)
      .post(`${agent.path}/runs`)
      .send({ workflow: 'echo' })
      .expect(429)
      .expect('retry-after', '1');
    expect(body.detail).toContain('limit of 3 queued runs');
  });

  test('an event stream past the limit is refused until another has closed', async () => {
    const { agent } = await deployedAgent(limited);
    const runId = await agent.submit([{ name: 'stay', gate: 'never' }]);
    const follow = () =>
      fetch(`${limited.url}/v1/runs/${runId}/events`, { headers: { authorization: `Bearer ${limited.token}` } });
    const first = await follow();
    expect(await (await follow()).json()).toMatchObject({
      status: 429,
      detail: expect.stringContaining('1 event stream'),
    });
    await first.body.cancel();
    await (await until(follow, ({ ok }) => ok)).body.cancel();
  });

  test('one environment too many is a limit, not a quota', async () => {
    const { agent } = await deployedAgent(limited);
    expect((await agent.refusal('createEnvironment', { body: { name: 'fourth' } })).code).toBe('LIMIT_REACHED');
  });
});
