import type { IncomingMessage } from 'node:http';
import { formatBytes } from '@berthage/contracts';
import { Problem } from '../problem';
import type { RequestShare } from './shares/request-share';

/** Or anyone could hold connections open with half a body. */
const ARRIVAL_MS = 120_000;
/** A body up to this size is not counted, and never waits. */
export const SMALL_BODY_BYTES = 16 * 1024;

/** A sender may cut a body into single bytes, and each piece takes far more memory than it holds. So pieces are joined as they come. */
const JOIN_EVERY_CHUNKS = 1000;

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** Reads a body as text. This happens after authentication, so that a stranger cannot make the server hold one. */
export async function readBody(request: IncomingMessage, maxBytes: number, share: RequestShare): Promise<string> {
  // The request's listeners can reach the list for as long as it is open, so the chunks are taken out.
  const chunks = (await receive(request, maxBytes, share)).splice(0);
  try {
    return utf8.decode(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks));
  } catch {
    throw Problem.invalid({ field: 'body', message: 'is not UTF-8 text' });
  }
}

function receive(request: IncomingMessage, maxBytes: number, share: RequestShare): Promise<Buffer[]> {
  return new Promise((resolve, reject) => {
    const declaredBytes = Number(request.headers['content-length']);
    const chunks: Buffer[] = [];
    let [bytes, count] = [0, 0];
    let reserved: Promise<unknown> | undefined;
    const refuse = (problem: Problem): void => {
      request.off('data', keep);
      chunks.length = 0;
      reject(problem);
    };
    const tooLarge = (): void =>
      refuse(
        new Problem('PAYLOAD_TOO_LARGE', `The request body is larger than the limit of ${formatBytes(maxBytes)}.`),
      );
    const cutShort = (): void => refuse(Problem.invalid({ field: 'body', message: 'ended before it was complete' }));
    const keep = (chunk: Buffer): void => {
      bytes += chunk.length;
      if (bytes > maxBytes) return tooLarge();
      chunks.push(chunk);
      if (++count % JOIN_EVERY_CHUNKS === 0) chunks.push(Buffer.concat(chunks.splice(-JOIN_EVERY_CHUNKS)));
      if (bytes <= SMALL_BODY_BYTES || reserved) return;
      // The rest stays with the sender until its tenant has room for it.
      request.pause();
      reserved = share.reserve(declaredBytes || maxBytes).then(() => request.resume(), refuse);
    };

    if (request.destroyed) return cutShort();
    if (declaredBytes > maxBytes) return tooLarge();
    if (!request.complete) {
      const timer = setTimeout(() => (cutShort(), request.destroy()), ARRIVAL_MS);
      request.once('close', () => clearTimeout(timer));
    }
    request.on('data', keep).once('error', cutShort);
    // A stream whose last chunk has been read ends even while it is paused.
    request.once('end', () => (reserved ? void reserved.then(() => resolve(chunks)) : resolve(chunks)));
  });
}
