const HEADER_BYTES = 8;
const NEWLINE = 10;

export interface Frame {
  stream: 'stdout' | 'stderr';
  bytes: Buffer;
}

/** Without a terminal, Docker puts the stream's number and a length before each piece of output. */
export async function* framesOf(source: AsyncIterable<Buffer>): AsyncGenerator<Frame> {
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

/** Docker sends a long line in pieces, each with a timestamp. Only its start would be kept anyway. */
export async function* lineStartsOf(frames: AsyncIterable<Frame>): AsyncGenerator<Frame> {
  const isMidLine = { stdout: false, stderr: false };
  for await (const frame of frames) {
    if (!isMidLine[frame.stream]) yield frame;
    isMidLine[frame.stream] = frame.bytes.at(-1) !== NEWLINE;
  }
}
