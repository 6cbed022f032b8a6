import { appendFileSync, mkdtempSync, rmSync, statSync, truncateSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { OUTPUT_DROPPED } from '../log-text';
import { LogFiles } from './log-files';

/** Gives a function that writes as a worker would, and returns what one pass collects a second later. */
function workerOutput() {
  const folder = mkdtempSync(join(tmpdir(), 'berthage-test-'));
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => {
    vi.useRealTimers();
    rmSync(folder, { recursive: true });
  });
  const files = new LogFiles(folder);
  return async (output: string | Buffer, hasEnded = false) => {
    const texts = [];
    appendFileSync(join(folder, 'stdout'), output);
    vi.advanceTimersByTime(1000);
    await files.collect(async (lines) => void texts.push(...lines.map(({ text }) => text)), hasEnded);
    return texts;
  };
}

test('progress is thinned out, but no words and no blank line are lost, and none is made up', async () => {
  const write = workerOutput();
  expect(await write('get 1% #\rget 50% ##\rslow disk\rget 99% ###\r')).toEqual([
    'get 50% ##',
    'slow disk',
    'get 99% ###',
  ]);
  expect(await write('\n')).toEqual([]);
  expect(await write('1\r\n2\r\n\r\n\n\rlast', true)).toEqual(['1', '2', '', '', 'last']);
});

test('a line with no end is shown once it has waited, without half a character, and is stored whole later', async () => {
  const write = workerOutput();
  const line = Buffer.from('price: €5\n');
  expect([await write(line.subarray(0, 8)), await write(''), await write(''), await write('')]).toEqual([
    [],
    ['price: …'],
    [],
    [],
  ]);
  expect(await write(line.subarray(8))).toEqual(['price: €5']);
});

test('a line longer than a pass comes in marked parts that split no character', async () => {
  const write = workerOutput();
  const line = `${'€'.repeat(100_000)}Error`;
  const parts = [...(await write(`${line}\n`)), ...(await write(''))];
  expect([parts.length, parts.join('').replace('……', '') === line]).toEqual([2, true]);
});

test('a flood is cut down while its lines cannot be stored, and the log goes on from there', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'berthage-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const [files, path, texts] = [new LogFiles(folder), join(folder, 'stdout'), []];
  const store = async (lines) => void texts.push(...lines.map(({ text }) => text));
  appendFileSync(path, 'before\n');
  await files.collect(async (lines) => {
    truncateSync(path, 65 * 2 ** 20);
    files.limitSize();
    expect(statSync(path).size).toBe(0);
    appendFileSync(path, 'written afterwards\n');
    await store(lines);
  }, false);
  for (let pass = 0; pass < 2; pass++) await files.collect(store, false);
  expect(texts).toEqual(['before', OUTPUT_DROPPED, 'written afterwards']);
});
