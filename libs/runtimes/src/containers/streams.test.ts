import { Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { framesOf, lineStartsOf } from '../docker/frames';
import { jsonLines } from './json-api';
import { timedLines } from './log-lines';

const byteByByte = (bytes) =>
  Readable.from(
    [...bytes].map((byte) => Buffer.of(byte)),
    { objectMode: false },
  );
const frame = (stream, text) => Buffer.concat([Buffer.of(stream, 0, 0, 0, 0, 0, 0, text.length), Buffer.from(text)]);
const all = (items) => Readable.from(items).toArray();

test("Docker's frames are read however they are cut, and only the start of a long line is kept", async () => {
  const bytes = Buffer.concat([frame(1, 'long'), frame(2, 'error\n'), frame(1, 'er\n'), frame(1, 'next\n')]);
  const frames = await all(lineStartsOf(framesOf(byteByByte(bytes))));
  expect(frames.map(({ stream, bytes }) => `${stream} ${bytes}`)).toEqual([
    'stdout long',
    'stderr error\n',
    'stdout next\n',
  ]);
});

test('JSON lines are read however they are cut, and a stream that has already closed throws', async () => {
  expect(await all(jsonLines(byteByByte(Buffer.from('{"a":"é"}\r\n\n2\n'))))).toEqual([{ a: 'é' }, 2]);
  await expect(all(jsonLines(byteByByte([]).destroy()))).rejects.toThrow('Premature close');
});

test('log times become text that sorts, whatever their zone and precision', () => {
  const text = 'of a cut line\n2026-01-01T01:00:00.5+01:00 a\0b\r\n2026-01-01T00:00:01Z \n';
  expect(timedLines(text, 'stdout').map(({ time, text }) => [time, text])).toEqual([
    ['2026-01-01T00:00:00.500000000Z', 'a␀b'],
    ['2026-01-01T00:00:01.000000000Z', ''],
  ]);
});
