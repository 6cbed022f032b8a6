import { StringDecoder } from 'node:string_decoder';
import { CUT, fromCharacterStart } from '../log-text';
import type { TimedLine } from './engine';

export const MAX_LINES_PER_READ = 1000;
const MAX_LENGTH_PER_READ = 4 * 1024 * 1024;
const MAX_LINE_BYTES = 1024 * 1024;
export const [NEWLINE, SPACE] = [10, 32];

export interface Output {
  stream: 'stdout' | 'stderr';
  bytes: Buffer;
}

/** The newest lines of an engine's log, which may come cut anywhere. Each line begins with a timestamp and a space. */
export async function timedLines(log: AsyncIterable<Output>): Promise<TimedLine[]> {
  const open = new Map<Output['stream'], Buffer>();
  const lines: TimedLine[] = [];
  let length = 0;
  const add = (stream: Output['stream'], bytes: Buffer, isOpen: boolean): void => {
    const line = parse(new StringDecoder().write(bytes));
    if (line === undefined) return;
    lines.push({ ...line, stream, isOpen });
    length += line.text.length;
    while (length > MAX_LENGTH_PER_READ) length -= (lines.shift() as TimedLine).text.length;
  };

  for await (const { stream, bytes } of log) {
    let unread = Buffer.concat([open.get(stream) ?? Buffer.alloc(0), bytes]);
    for (let end; (end = unread.indexOf(NEWLINE)) !== -1; unread = unread.subarray(end + 1))
      add(stream, unread.subarray(0, end), false);
    open.set(stream, unread.length > MAX_LINE_BYTES ? newestHalfOf(unread) : unread);
  }
  for (const [stream, bytes] of open) add(stream, bytes, true);
  return lines;
}

/** Kubernetes' timestamps are in the node's time zone. */
function parse(line: string): Pick<TimedLine, 'time' | 'text'> | undefined {
  const [, second, decimals = '', zone, text = ''] =
    /^(\S{19})(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d) (.*)$/s.exec(line) ?? [];
  const date = new Date(`${second ?? ''}${zone ?? ''}`);
  if (Number.isNaN(date.getTime())) return undefined;
  return { time: `${date.toISOString().slice(0, 19)}.${decimals.padEnd(9, '0')}Z`, text };
}

/** The timestamp stays. */
function newestHalfOf(line: Buffer): Buffer {
  const timestamp = line.subarray(0, line.subarray(0, 64).indexOf(SPACE) + 1);
  return Buffer.concat([timestamp, Buffer.from(CUT), fromCharacterStart(line.subarray(-MAX_LINE_BYTES / 2))]);
}
