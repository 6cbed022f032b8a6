import { expect, test } from 'vitest';
import { violationsOfFence, violationsOfQuota, violationsOfRun } from './check';
import { delayOf } from './check-delay';
import { violationsOfLimits, violationsOfPatientRun, violationsOfTick } from './check-waiting';

const kinds = (violations) => violations.map((violation) => violation.split(':')[0]);

test('the checker sees each kind of violation', () => {
  const moves = [{ name: 'a', policy: 'default' }, { name: 'b' }];
  const run = { id: 'run', status: 'completed', endedAt: 'now', input: { moves }, output: [1, 2] };
  const [a, b] = [
    { name: 'a', number: 1, key: 'ka' },
    { name: 'b', number: 2, key: 'kb', saw: 1 },
  ];

  expect(violationsOfRun(run, [a, b])).toEqual([]);
  expect(kinds(violationsOfRun({ ...run, endedAt: null }, []))).toEqual(['stuck']);
  expect(kinds(violationsOfRun(run, [a, { ...b, saw: 9 }]))).toEqual(['result changed after it was used']);
  expect(kinds(violationsOfRun(run, [a, b, { ...a, number: 3, key: 'other' }]))).toEqual([
    'unsafe call ran twice',
    'key changed',
    'finished step ran again',
    'result is not that of the last execution',
  ]);
  const worker = { id: 'w', createdAt: '1', exitedAt: null, size: { cpuMillis: 1, memoryMib: 2 } };
  expect(kinds(violationsOfQuota([worker], { cpuMillis: 1, memoryMib: 1 }, 2))).toEqual(['quota passed']);
  const growth = { workerId: 'w', createdAt: '2', endedAt: null, size: { cpuMillis: 1, memoryMib: 4 } };
  expect(kinds(violationsOfQuota([worker], { cpuMillis: 1, memoryMib: 3 }, 2, [growth]))).toEqual(['quota passed']);
  const ending = { body: JSON.stringify({ writes: [{ token: 't', end: {} }] }) };
  expect(kinds(violationsOfFence(ending, { status: 200, reply: '{"notices": []}' }))).toEqual(['stale write taken']);
});

test('the checker sees a sleep, a signal or a child that went wrong', () => {
  const input = { sleepMs: 100, signals: 2, children: [{}] };
  const output = { answers: [0, 1], results: [{ place: 0, runId: 'child' }] };
  const run = { id: 'run', status: 'completed', endedAt: 'now', input, output };
  const [before, after] = [
    { name: 'before', number: 1, at: 1000 },
    { name: 'after', number: 2, at: 1100 },
  ];
  const child = { id: 'child', status: 'completed', endedAt: 'now' };
  const judge = ({ effects = [before, after], children = [child], endedAt = 'now', ...changed }) =>
    kinds(violationsOfPatientRun({ ...run, endedAt, output: { ...output, ...changed } }, effects, children));

  expect(judge({})).toEqual([]);
  expect(judge({ endedAt: null })).toEqual(['stuck']);
  expect(judge({ effects: [before, { ...after, at: 1099 }] })).toEqual(['woke early']);
  expect(judge({ effects: [before, after, { ...before, number: 3 }] })).toEqual(['step before a sleep ran again']);
  expect(judge({ answers: [0, 1, 1] })).toEqual(['signal taken twice']);
  expect(judge({ answers: [1, 0] })).toEqual(['signal lost or out of order']);
  expect(judge({ answers: [0] })).toEqual(['signal lost or out of order']);
  expect(judge({ children: [child, { id: 'twin', endedAt: null }] })).toEqual([
    'child started twice',
    'child outlived its parent',
  ]);
  expect(judge({ results: [{ place: 0, runId: 'stranger' }] })).toEqual(['child’s result lost']);
});

test('the checker sees a tick that went wrong, and a limit that was exceeded', () => {
  const schedule = { name: 'once', at: '2', isPromised: true };
  const run = { createdAt: '2', endedAt: '3' };
  const ticks = [[run], [], [run, run], [{ ...run, createdAt: '1' }], [{ ...run, endedAt: null }]];
  expect(ticks.map((runs) => kinds(violationsOfTick(schedule, runs)).join())).toEqual([
    '',
    'tick lost',
    'tick doubled',
    'tick came early',
    'stuck',
  ]);
  expect(violationsOfTick({ ...schedule, isPromised: false }, [])).toEqual([]);

  const span = (limitKey, from, to) => ({ limitKey, from, to });
  const judge = (...spans) => kinds(violationsOfLimits(spans, { perKey: 1, total: 2 }));
  expect(judge(span('a', 0, 5), span('a', 5, 9), span('b', 0, 9))).toEqual([]);
  expect(judge(span('a', 0, 5), span('a', 4, 9))).toEqual(['key a’s limit exceeded']);
  expect(judge(span('a', 0, 5), span('b', 1, 5), span('c', 4, 9))).toEqual(['total limit exceeded']);
});

test("a run's delay counts from its last lost attempt, and leaves out the outages of servers", () => {
  const at = (seconds) => new Date(seconds * 1000).toISOString();
  const finished = { endReason: 'finished', endedAt: at(100) };
  const run = { createdAt: at(0), endedAt: at(100), attempts: [finished] };
  const cutOff = { ...run, attempts: [{ endReason: 'lost', endedAt: at(30) }, finished] };
  const outages = [
    { from: 25_000, to: 35_000 },
    { from: 200_000, to: 210_000 },
  ];
  expect([delayOf(run, []), delayOf(cutOff, []), delayOf(cutOff, outages)]).toEqual([100_000, 70_000, 65_000]);
});
