import { stringifyJson } from '@berthage/contracts';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import type { FastifyReply } from 'fastify';
import { newId } from '../ids';
import type { Log } from '../logging/log';
import { logRequests } from '../logging/log-requests';
import { Problem } from '../problem';
import type { Settings } from '../settings';
import type { Tracing } from '../tracing/tracing';
import { servePreflights } from './cross-origin';
import { sendProblem } from './problem.filter';
import { shareRequests } from './shares/share-requests';
import { warnOfUnknownProxy } from './warn-of-proxy';

/** A process that does not serve the API still answers health checks. */
export function createHttpAdapter(settings: Settings, log: Log, tracing: Tracing): FastifyAdapter {
  const { server, trustedProxies, logLevel } = settings;
  const adapter = new FastifyAdapter({
    genReqId: () => newId('req'),
    skipMiddie: true,
    // A request that reaches a stopping server on an open connection is served.
    return503OnClosing: false,
    trustProxy: trustedProxies.length > 0 && trustedProxies,
    frameworkErrors: (error: Error, _request: unknown, reply: FastifyReply) =>
      sendProblem(reply, new Problem('VALIDATION_FAILED', error.message.slice(0, 300))),
  });
  const fastify = adapter.getInstance();
  // Bodies stay unread until a guard knows who is calling.
  fastify.removeAllContentTypeParsers();
  fastify.addContentTypeParser('*', (_request, _payload, done) => done(null));
  fastify.setReplySerializer(stringifyJson);
  shareRequests(fastify, settings);
  tracing.traceRequests(fastify);
  logRequests(fastify, log, logLevel);
  warnOfUnknownProxy(fastify.server, settings, log);
  if (server.role === 'controller') {
    fastify.addHook('onRequest', (request, reply, done) => {
      if (request.routeOptions.url?.startsWith('/v1/'))
        sendProblem(
          reply,
          new Problem('NOT_FOUND', 'This process is a controller. The API is served by the api role.'),
        );
      else done();
    });
  }
  servePreflights(fastify);
  return adapter;
}
