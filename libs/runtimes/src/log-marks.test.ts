import { expect, test } from 'vitest';
import { Container } from './containers/container';
import { readMarks } from './log-marks';

const KEY = 'abc123';
const mark = (label = '', key = KEY) => `\x1e${key}${label}\x1f`;
const read = (line) => readMarks(line, KEY).map(({ runId, stepId, text }) => [runId, stepId, text]);

test.each([
  [
    'a child’s text inside a run’s',
    `${mark('run_a')}1${mark()}x${mark('run_a')}2`,
    ['run_a', null, '12'],
    [null, null, 'x'],
  ],
  [
    'a line that was taken back',
    `${mark('run_a:1')}1${mark()}${mark('-run_a:1')}${mark('run_b:0')}2`,
    ['run_b', '0', '2'],
  ],
  ['an unfinished line', `${mark('run_a')}1${mark()}…`, ['run_a', null, '1…']],
  ['a cut through a mark', `…n_a\x1f1${mark('run_b')}2\x1eabc…`, [null, null, '…1'], ['run_b', null, '2…']],
  ['the mark of another worker', `${mark('run_a', 'def456')}1`, [null, null, `${mark('run_a', 'def456')}1`]],
  ['a JSON text sequence', '\x1e{"a":1}', [null, null, '\x1e{"a":1}']],
])('marks are read from %s', (_, line, ...parts) => {
  expect(read(line)).toEqual(parts);
});

test('a container’s lines keep their marks, which do not hide a MemoryError', async () => {
  const text = `${mark('run_a:0')}10%\r${mark('run_a:0')}20%\r${mark('run_a:0')}MemoryError`;
  const line = { time: '2030-01-01T00:00:00.000000000Z', stream: 'stdout', text, isOpen: false };
  const container = new Container('wrk_abc123', 256, { readLogs: () => Promise.resolve([line]) });
  await container.conclude({ exitCode: 1, kernelKill: 'none' });
  const collected = [];
  await container.collectLogs((lines) => Promise.resolve(void collected.push(...lines)));
  expect([container.exit.memoryError, ...collected.flatMap((one) => read(one.text))]).toEqual([
    true,
    ['run_a', '0', '20%'],
    ['run_a', '0', 'MemoryError'],
  ]);
});
