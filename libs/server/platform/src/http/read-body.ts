import type { IncomingMessage } from 'node:http';
import { formatBytes } from '@berthage/contracts';
import { Problem } from '../problem';

/** Or anyone could hold connections open with half a body. */
const ARRIVAL_MS = 120_000;

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** Reads a body as text. This happens after authentication, so that a stranger cannot make the server hold one. */
export function readBody(request: IncomingMessage, maxBytes: number): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    const refuse = (): void => {
      request.off('data', keep);
      reject(
        new Problem('PAYLOAD_TOO_LARGE', `The request body is larger than the limit of ${formatBytes(maxBytes)}.`),
      );
    };
    const keep = (chunk: Buffer): void => {
      bytes += chunk.length;
      if (bytes > maxBytes) refuse();
      else chunks.push(chunk);
    };
    const cutShort = (): void => reject(Problem.invalid({ field: 'body', message: 'ended before it was complete' }));

    if (request.destroyed) return cutShort();
    if (Number(request.headers['content-length']) > maxBytes) return refuse();
    if (!request.complete) {
      const timer = setTimeout(() => (cutShort(), request.destroy()), ARRIVAL_MS);
      request.once('close', () => clearTimeout(timer));
    }
    request.on('data', keep).once('error', cutShort);
    request.once('end', () => {
      try {
        resolve(utf8.decode(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks)));
      } catch {
        reject(Problem.invalid({ field: 'body', message: 'is not UTF-8 text' }));
      }
    });
  });
}
