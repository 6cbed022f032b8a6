import { NEWLINE, type Output, SPACE } from '../containers/log-lines';

const HEADER_BYTES = 8;

/** Without a terminal, Docker puts the stream's number and a length before each piece of output. */
export async function* framesOf(source: AsyncIterable<Buffer>): AsyncGenerator<Output> {
  let unread: Buffer = Buffer.alloc(0);
  for await (const chunk of source) {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= HEADER_BYTES && unread.length >= HEADER_BYTES + unread.readUInt32BE(4)) {
      const end = HEADER_BYTES + unread.readUInt32BE(4);
      yield { stream: unread[0] === 1 ? 'stdout' : 'stderr', bytes: unread.subarray(HEADER_BYTES, end) };
      unread = unread.subarray(end);
    }
  }
}

/** Docker sends a long line in pieces, each with a timestamp. This leaves the one at the line's start. */
export async function* withoutInnerTimestamps(frames: AsyncIterable<Output>): AsyncGenerator<Output> {
  const isMidLine = { stdout: false, stderr: false };
  for await (const { stream, bytes } of frames) {
    yield { stream, bytes: isMidLine[stream] ? bytes.subarray(bytes.indexOf(SPACE) + 1) : bytes };
    isMidLine[stream] = bytes.at(-1) !== NEWLINE;
  }
}
