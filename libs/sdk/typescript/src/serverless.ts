import { createHmac, timingSafeEqual } from 'node:crypto';
import { Connection, Refusal } from './connection.js';
import type { Workflow } from './definitions.js';
import { Invocation, ServerUnreachable } from './invocation.js';
import { byName } from './registration.js';

const TOLERANCE_SECONDS = 300;
const MAX_BODY_BYTES = 64 * 1024;

export interface HandlerOptions {
  workflows: readonly Workflow[];
  /** What `berthage env endpoint set` printed. The default is `BERTHAGE_SIGNING_SECRET`. */
  signingSecret?: string;
  /** Where Berthage is reached. The default is `BERTHAGE_URL`, or else the address in the signed request. */
  url?: string;
}

/** Makes the endpoint of a serverless environment. Each request runs one attempt, and is answered when that has ended. */
export function createHandler(options: HandlerOptions): (request: Request) => Promise<Response> {
  const workflows = byName(options.workflows);

  return async (request) => {
    // The secret is read at each request, since frameworks import a route while they build, with no secrets set.
    const secret = options.signingSecret ?? process.env.BERTHAGE_SIGNING_SECRET;
    if (!secret) return new Response('BERTHAGE_SIGNING_SECRET is not set.', { status: 500 });
    const body = await bodyOf(request);
    if (!isSigned(secret, body, request.headers))
      return new Response('The signature is wrong, or more than 5 minutes old.', { status: 401 });

    const { data } = JSON.parse(body.toString()) as { data: { url: string; token: string } };
    const url = options.url ?? (process.env.BERTHAGE_URL || data.url);
    try {
      await Invocation.run(new Connection({ url, token: data.token }), workflows);
      return new Response('Done.');
    } catch (error) {
      if (error instanceof Refusal) return new Response(error.message, { status: 409 });
      if (error instanceof ServerUnreachable)
        return new Response(`The handler cannot reach Berthage at ${url}. Set BERTHAGE_URL.`, { status: 502 });
      throw error;
    }
  };
}

/** Anyone can call the endpoint, so no more is read than a real request holds. */
async function bodyOf({ body }: Request): Promise<Buffer> {
  let bytes = Buffer.alloc(0);
  for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
    bytes = Buffer.concat([bytes, chunk]);
    if (bytes.length > MAX_BODY_BYTES) break;
  }
  return bytes;
}

/** Verifies the signature by the rules of Standard Webhooks. */
function isSigned(secret: string, body: Buffer, headers: Headers): boolean {
  const [id, timestamp, signatures] = ['id', 'timestamp', 'signature'].map((name) => headers.get(`webhook-${name}`));
  const key = Buffer.from(secret.trim().replace(/^whsec_/, ''), 'base64');
  const isFresh = Math.abs(Date.now() / 1000 - Number(timestamp)) <= TOLERANCE_SECONDS;
  if (!id || !timestamp || !signatures || !isFresh || key.length === 0) return false;
  const wanted = Buffer.from(
    `v1,${createHmac('sha256', key).update(`${id}.${timestamp}.`).update(body).digest('base64')}`,
  );
  return signatures
    .split(' ')
    .map((signature) => Buffer.from(signature))
    .some((given) => given.length === wanted.length && timingSafeEqual(given, wanted));
}
