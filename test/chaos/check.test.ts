import { expect, test } from 'vitest';
import { violationsOfFence, violationsOfQuota, violationsOfRun } from './check';

test('the checker sees each kind of violation', () => {
  const moves = [{ name: 'a', policy: 'default' }, { name: 'b' }];
  const run = { id: 'run', status: 'completed', endedAt: 'now', input: { moves }, output: [1, 2] };
  const [a, b] = [
    { name: 'a', number: 1, key: 'ka' },
    { name: 'b', number: 2, key: 'kb', saw: 1 },
  ];
  const kinds = (violations) => violations.map((violation) => violation.split(':')[0]);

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
