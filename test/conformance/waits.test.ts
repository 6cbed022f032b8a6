import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { ScriptedServer } from './scripted-server';
import { after, completed, page, plan, useSdks } from './sdks';

const DAY_MS = 86_400_000;
const nap = { name: 'nap', waits: 'sleep', time: '1d' };
const approval = { name: 'approval', waits: 'signal' };
const extract = { name: 'extract', waits: 'child', input: { page: 1 } };
const recorded = (index, { name, waits: kind }, fields) => ({
  index,
  kind,
  name,
  inputHash: null,
  key: `k${index}`,
  ...fields,
});

describe.each(useSdks())('$name, with waits', (sdk) => {
  let server, described;
  beforeAll(async () => {
    server = await ScriptedServer.launch(sdk, { features: ['describe', 'waits'] });
    await server.until(() => server.sent('describe').length > 0);
    described = server.sent('describe')[0];
  });
  afterAll(() => server?.close());
  beforeEach(() => server.reset());
  const waiting = () => server.steps.filter(({ status }) => status === 'waiting');
  const waitsBegin = (count) => server.until(() => waiting().length >= count);

  test('says that it has waits, records each kind, and leaves', async () => {
    const options = { tags: ['a'], memoryMib: 10 };
    const end = await server.run([{ together: [[nap], [{ ...approval, time: 90_000 }], [{ ...extract, options }]] }]);
    expect(described.features).toContain('waits');
    expect(end.outcome).toBe('waiting');
    expect(waiting()).toMatchObject([
      { index: 0, kind: 'sleep', name: 'nap', waitMs: DAY_MS, inputHash: null },
      { index: 1, kind: 'signal', name: 'approval', waitMs: 90_000 },
      { index: 2, kind: 'child', name: 'extract', input: '{"page":1}', inputHash: expect.any(String), child: options },
    ]);
  });

  test('takes a negative time for one that has passed, since a replay may work it out after the deadline', async () => {
    server.offer([{ ...nap, time: -1000 }]);
    await waitsBegin(1);
    server.decide([0, 'completed']);
    expect(await server.end()).toMatchObject({ outcome: 'completed' });
    expect(waiting()).toMatchObject([{ waitMs: 0 }]);
  });

  test('stays while a step is open, and records outcomes in the order in which they were decided', async () => {
    const release = server.hold('plan');
    const failing = [approval, extract].map((move) => [{ ...move, catches: true }]);
    server.offer([{ together: [[plan], ...failing, [approval, after]] }]);
    await waitsBegin(3);
    const childError = { name: 'ChildRunError', message: 'no', code: 'TIMED_OUT', runId: 'run_9' };
    server.decide(
      [3, 'completed', 'yes'],
      [2, 'failed', childError],
      [1, 'failed', { name: 'WaitTimeoutError', message: 'no' }],
    );
    await server.reached('after');
    release();
    expect((await server.end()).output).toEqual([
      [['plan done'], ['timed out'], ['child run_9 TIMED_OUT'], ['yes', 'after done']],
    ]);
    expect(server.settled.slice(0, 3)).toMatchObject([3, 2, 1].map((index, at) => ({ index, position: at + 1 })));
  });

  test('stays for a very short wait, and ends it only when the server does', async () => {
    server.offer([{ ...nap, time: 1 }, after]);
    await server.until(() => server.sent('outcomes').length > 0);
    expect(server.effects).toEqual([]);
    server.decide([0, 'completed']);
    expect(await server.end()).toMatchObject({ outcome: 'completed', output: [null, 'after done'] });
  });

  test('replays the winner of a race, does not record the loser again, and does not wait for it', async () => {
    const journal = {
      settled: [recorded(1, approval, completed(1, 'yes'))],
      unsettled: [recorded(0, nap, { status: 'waiting', policy: null, dueInMs: DAY_MS })],
    };
    expect(await server.run([{ race: [[nap], [approval]] }, after], journal)).toMatchObject({
      output: [['yes'], 'after done'],
    });
    expect(waiting()).toEqual([]);
  });

  test('replays a journal that came with the claim, and does not ask for it', async () => {
    const journal = { settled: [recorded(0, approval, completed(1, 'yes'))], unsettled: [], carried: [], more: false };
    expect(await server.run([approval, after], { hasJournal: true, journal })).toMatchObject({
      output: ['yes', 'after done'],
    });
    expect(server.sent('journal')).toEqual([]);
  });

  test('sees the start of a detached child through, even if the workflow does not await it', async () => {
    server.offer([{ ...extract, options: { detached: true }, detached: true }]);
    await waitsBegin(1);
    server.decide([0, 'completed', 'run_9']);
    expect((await server.end()).outcome).toBe('completed');
    expect(server.settled).toMatchObject([{ kind: 'child', result: '"run_9"' }]);
  });

  test('waits out a long retry delay under the same step number, and goes on counting the tries', async () => {
    const move = { ...page, maxAttempts: 3, delayMs: 20_000 };
    server.on('page', () => ({ error: 'busy' }));
    expect((await server.run([move])).outcome).toBe('waiting');
    const [{ index, kind, name, inputHash, key, policy, ...wait }] = waiting();
    expect({ index, ...wait }).toMatchObject({ index: 0, tries: 1, waitMs: 20_000 });

    const entry = { index, kind, name, inputHash, key, policy };
    await server.run([move], { unsettled: [{ ...entry, status: 'interrupted', tries: 1 }] });
    expect(waiting()[1]).toMatchObject({ index: 0, tries: 2, waitMs: 40_000 });
    server.offer([move], { unsettled: [{ ...entry, status: 'waiting', tries: 2, dueInMs: 0 }] });
    server.decide([0, 'due']);
    expect(await server.end()).toMatchObject({ outcome: 'failed', message: expect.stringContaining('busy') });
    expect(server.effects).toMatchObject([1, 2, 3].map((tryNumber) => ({ tryNumber, key })));
  });

  test.each([
    [{ ...nap, time: 'soon' }, /nap.*unit/],
    [{ ...nap, time: '90' }, /nap.*unit/],
    [{ ...nap, time: '-1s' }, /nap.*-1s/],
    [{ ...nap, time: '367d' }, /366 days/],
    // In Python, None means that there is no timeout.
    [{ ...approval, time: sdk.name === 'Python' ? [] : null }, /timeout.*approval/],
    [{ ...approval, name: '' }, /name/],
    [{ ...extract, options: { tags: 'a' } }, /tags/],
    [{ ...extract, options: { memoryMib: 0.5 } }, /memory/],
    [{ ...extract, options: { detach: true } }, /detach/],
  ])('refuses %j at once, with the cause', async (move, message) => {
    expect(await server.run([move])).toMatchObject({ outcome: 'failed', message: expect.stringMatching(message) });
    expect(server.steps).toEqual([]);
  });
});
