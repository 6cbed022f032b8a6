import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { Readable } from 'node:stream';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type { Settings } from '../../settings';
import { RequestShare } from './request-share';
import { CHECK_EVERY_MS, drop, SlowClients } from './slow-clients';
import { TenantShares } from './tenant-shares';

/** An answer up to this size is not counted, and never waits. */
export const SMALL_ANSWER_BYTES = 64 * 1024;
const MAX_PIPELINED_REQUESTS = 100;

/** A WeakMap from requests to shares would make garbage collection slower. */
const SHARE = Symbol('share');

export function shareOf(request: FastifyRequest): RequestShare {
  return Reflect.get(request, SHARE) as RequestShare;
}

/** Gives every request a `RequestShare`, counts its answer toward that, and watches its client. */
export function shareRequests(fastify: FastifyInstance, settings: Settings): void {
  const shares = new TenantShares(settings);
  const slowClients = new SlowClients(settings.slowClientMs);
  const timer = setInterval(() => {
    slowClients.check();
    shares.forgetIdle();
  }, CHECK_EVERY_MS).unref();
  fastify.server.once('close', () => clearInterval(timer));

  fastify.addHook('onRequest', (request, reply, done) =>
    afterEarlierRequests(reply, () => {
      const share = new RequestShare(shares);
      Reflect.set(request, SHARE, share);
      watchUntilClosed(slowClients, share, reply.raw);
      done();
    }),
  );

  fastify.addHook('onSend', (request, reply, payload, done) => {
    const share = Reflect.get(request, SHARE) as RequestShare | undefined;
    const isLarge = (typeof payload === 'string' || Buffer.isBuffer(payload)) && payload.length > SMALL_ANSWER_BYTES;
    if (share === undefined || !isLarge) {
      share?.answer(0);
      return done(null, payload);
    }
    const bytes = typeof payload === 'string' ? Buffer.from(payload) : payload;
    if (!share.answer(bytes.length)) {
      drop(request.raw.socket);
      return done(null, '');
    }
    reply.header('content-length', bytes.length);
    done(null, Readable.from(slicesOf(bytes), { objectMode: false }));
  });
}

/** The listener is made here so that it keeps no Fastify request alive for as long as an event stream lasts. */
function watchUntilClosed(slowClients: SlowClients, share: RequestShare, response: ServerResponse): void {
  slowClients.watch(share, response.req);
  response.on('close', () => {
    slowClients.forget(share);
    if (!response.writableFinished) share.payForWaste();
    share.close();
  });
}

const pipelinedCounts = new WeakMap<Socket, number>();

/** Node would work on all pipelined requests at once, and hold their answers for a client that reads none of them. */
function afterEarlierRequests({ raw: response }: FastifyReply, begin: () => void): void {
  if (response.socket !== null) return begin();
  const { socket } = response.req;
  const count = (pipelinedCounts.get(socket) ?? 0) + 1;
  if (count > MAX_PIPELINED_REQUESTS) return drop(socket);
  pipelinedCounts.set(socket, count);
  // Node gives a response its socket when the one before it has been sent.
  response.once('socket', () => {
    pipelinedCounts.set(socket, (pipelinedCounts.get(socket) ?? 1) - 1);
    process.nextTick(() => socket.destroyed || begin());
  });
}

/** A socket tells only when a whole write has left, so small writes are what shows that a client is still reading. */
function* slicesOf(bytes: Buffer): Generator<Buffer> {
  for (let at = 0; at < bytes.length; at += SMALL_ANSWER_BYTES) yield bytes.subarray(at, at + SMALL_ANSWER_BYTES);
}
