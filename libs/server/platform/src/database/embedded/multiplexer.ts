import type { Socket } from 'node:net';
import type { PGlite } from '@electric-sql/pglite';
import { hasPanic, message } from './messages';

const TERMINATE = 'X'.charCodeAt(0);
const READY_FOR_QUERY = 'Z'.charCodeAt(0);
const IDLE = 'I'.charCodeAt(0);
/** Sync, Query and Flush: the messages after which a client waits for an answer. */
const AWAITS_ANSWER = new Set(Buffer.from('SQH'));

const WELCOME = Buffer.concat([message('R', Buffer.alloc(4)), message('Z', 'I')]);
const ABANDON = Buffer.concat([message('S'), message('Q', 'ROLLBACK\0')]);

/**
 * Lets many clients share PGlite's single session. A client keeps the session from its first message until the
 * database says that it is idle again, so no other client's messages fall inside its transaction.
 */
export class Multiplexer {
  private lastTurn: Promise<void> = Promise.resolve();

  /** `onPanic` must not return: after a panic, PGlite hangs on whatever it is sent. */
  constructor(
    private readonly database: PGlite,
    private readonly onPanic: () => never,
  ) {}

  async serve(socket: Socket): Promise<void> {
    let endTurn: (() => void) | undefined;
    try {
      for await (const request of requestsFrom(socket)) {
        endTurn ??= await this.takeTurn();
        const answer = await this.execute(request);
        socket.write(answer);
        if (hasPanic(answer)) this.onPanic();
        if (answer.at(-6) === READY_FOR_QUERY && answer.at(-1) === IDLE) {
          endTurn();
          endTurn = undefined;
        }
      }
    } catch {
      // A client that broke its connection is cleaned up like one that closed it.
    } finally {
      socket.destroy();
      if (endTurn) await this.execute(ABANDON).finally(endTurn);
    }
  }

  private async takeTurn(): Promise<() => void> {
    const previous = this.lastTurn;
    let end = (): void => undefined;
    this.lastTurn = new Promise((resolve) => (end = resolve));
    await previous;
    return end;
  }

  private async execute(request: Buffer): Promise<Buffer> {
    const parts: Buffer[] = [];
    // The bytes are copied, since they are a view of memory that the database reuses.
    await this.database.execProtocolRawStream(request, { onRawData: (data) => parts.push(Buffer.from(data)) });
    return Buffer.concat(parts);
  }
}

/** Answers the start-up message itself, then yields each run of messages that the client wants an answer to. */
async function* requestsFrom(socket: Socket): AsyncGenerator<Buffer> {
  let chunks: Buffer[] = [];
  let buffered = 0;
  let needed = 4;
  let welcomed = false;
  let request: Buffer[] = [];

  for await (const chunk of socket as AsyncIterable<Buffer>) {
    chunks.push(chunk);
    buffered += chunk.length;
    if (buffered < needed) continue;

    let rest = Buffer.concat(chunks);
    for (;;) {
      const typeBytes: number = welcomed ? 1 : 0;
      needed = rest.length < typeBytes + 4 ? typeBytes + 4 : typeBytes + rest.readInt32BE(typeBytes);
      // A length counts its own four bytes. With less, this loop would never get past the message.
      if (needed < typeBytes + 4) return;
      if (rest.length < needed) break;
      const next = rest.subarray(0, needed);
      rest = rest.subarray(needed);
      if (!welcomed) {
        welcomed = true;
        socket.write(WELCOME);
        continue;
      }
      if (next[0] === TERMINATE) return;
      request.push(next);
      if (AWAITS_ANSWER.has(next.readUInt8(0))) {
        yield Buffer.concat(request);
        request = [];
      }
    }
    chunks = [rest];
    buffered = rest.length;
  }
}
