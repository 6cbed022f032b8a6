import { storableLine } from '../log-text';
import type { TimedLine } from './engine';

export const MAX_LINES_PER_READ = 1000;
const MAX_BYTES_PER_READ = 4 * 1024 * 1024;

/** Both engines put a timestamp and a space before each line. Kubernetes' is in the node's time zone. */
export function timedLines(text: string, stream: TimedLine['stream']): TimedLine[] {
  return text.split('\n').flatMap((line) => {
    const [, second, decimals = '', zone, rest = ''] =
      /^(\S{19})(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d) (.*?)\r?$/s.exec(line) ?? [];
    const date = new Date(`${second ?? ''}${zone ?? ''}`);
    if (Number.isNaN(date.getTime())) return [];
    return { time: `${date.toISOString().slice(0, 19)}.${decimals.padEnd(9, '0')}Z`, stream, text: storableLine(rest) };
  });
}

/** The newest chunks of a stream, however long its lines are. */
export async function newestOf<Chunk>(
  chunks: AsyncIterable<Chunk>,
  bytesOf: (chunk: Chunk) => number,
): Promise<Chunk[]> {
  const kept: Chunk[] = [];
  let bytes = 0;
  for await (const chunk of chunks) {
    kept.push(chunk);
    bytes += bytesOf(chunk);
    while (bytes > MAX_BYTES_PER_READ) bytes -= bytesOf(kept.shift() as Chunk);
  }
  return kept;
}
