import { Readable } from 'node:stream';
import { expect, onTestFinished, test, vi } from 'vitest';
import { framesOf, withoutInnerTimestamps } from '../docker/frames';
import { Container } from './container';
import { jsonLines } from './json-api';
import { timedLines } from './log-lines';

const byteByByte = (bytes) =>
  Readable.from(
    [...bytes].map((byte) => Buffer.of(byte)),
    { objectMode: false },
  );
const frame = (stream, text) =>
  Buffer.concat([Buffer.of(stream, 0, 0, 0, 0, 0, 0, Buffer.byteLength(text)), Buffer.from(text)]);
const all = (items) => Readable.from(items).toArray();

const at = (second) => `2026-01-01T00:00:0${second}.000000000Z`;
const fromDocker = (frames) => timedLines(withoutInnerTimestamps(framesOf(byteByByte(Buffer.concat(frames)))));
const merged = (chunks) => timedLines(Readable.from(chunks).map((bytes) => ({ stream: 'stdout', bytes })));

test("Docker's frames are read however they are cut, and the pieces of a long line are joined", async () => {
  const frames = [
    frame(1, `${at(1)} long`),
    frame(2, `${at(2)} é\n`),
    frame(1, `${at(1)} er\n`),
    frame(1, `${at(3)} next`),
  ];
  expect(await fromDocker(frames)).toEqual([
    { stream: 'stderr', time: at(2), text: 'é', isOpen: false },
    { stream: 'stdout', time: at(1), text: 'longer', isOpen: false },
    { stream: 'stdout', time: at(3), text: 'next', isOpen: true },
  ]);
});

test('JSON lines are read however they are cut, and a stream that has already closed throws', async () => {
  expect(await all(jsonLines(byteByByte(Buffer.from('{"a":"é"}\r\n\n2\n'))))).toEqual([{ a: 'é' }, 2]);
  await expect(all(jsonLines(byteByByte([]).destroy()))).rejects.toThrow('Premature close');
});

test('log times become text that sorts, whatever their zone and precision', async () => {
  const log = Buffer.from('of a cut line\n2026-01-01T01:00:00.5+01:00 a😀\n2026-01-01T00:00:01Z \n');
  expect((await merged([...log].map((byte) => Buffer.of(byte)))).map(({ time, text }) => [time, text])).toEqual([
    ['2026-01-01T00:00:00.500000000Z', 'a😀'],
    ['2026-01-01T00:00:01.000000000Z', ''],
  ]);
});

test('a line of megabytes keeps its end', async () => {
  const chunks = [`${at(1)} `, ...Array(40).fill('€'.repeat(50_000)), 'Error\n'].map((text) => Buffer.from(text));
  const [{ time, text }] = await merged(chunks);
  expect([time, text.replace(/€+/, '€'), text.length < 2 ** 20]).toEqual([at(1), '…€Error', true]);
});

test("a container's progress shows while its line is open, and the line's end is kept though later lines came first", async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  const written = [];
  const readLogs = (_, since = '') =>
    fromDocker(
      written.filter(({ time }) => time >= since).map(({ stream, time, text }) => frame(stream, `${time} ${text}`)),
    );
  const container = Object.assign(new Container('wrk_1', 256, { readLogs } as never), {
    progress: { phase: 'running' },
  });
  const collect = async () => {
    const texts = [];
    vi.advanceTimersByTime(1000);
    await container.collectLogs(async (lines) => void texts.push(...lines.map(({ text }) => text)));
    return texts;
  };
  const write = (stream, second, text) => (written.push({ stream, time: at(second), text }), collect());

  expect(await write(2, 1, '1%\r2%\rkey sk-')).toEqual(['2%']);
  expect(await write(1, 2, 'later\n')).toEqual(['later']);
  expect(await write(2, 1, 'live\rError\n')).toEqual(['2%', 'key sk-live', 'Error']);
  expect(await write(1, 3, 'no newline')).toEqual([]);
  await container.conclude({ exitCode: 137, kernelKill: 'none' });
  expect(await collect()).toEqual(['no newline']);
  expect(container.exit).toMatchObject({
    signal: null,
    lastLogLines: ['2%', 'key sk-live', 'Error', 'later', 'no newline'],
  });
});
