import { endpoints } from '@berthage/contracts';
import type { FastifyInstance, onResponseHookHandler } from 'fastify';
import type { Settings } from '../settings';
import type { Log } from './log';

/** Reads, and what every run makes. A line for each would cost a fifth of the throughput. */
function isRoutine(route: string): boolean {
  return /^(GET|HEAD|OPTIONS) | \/v1\/worker\//.test(route) || route === endpoints.submitRun;
}

/** A line for each change, and at `debug` for each request. It names the route and never the URL, whose query may be secret. */
export function logRequests(fastify: FastifyInstance, log: Log, logLevel: Settings['logLevel']): void {
  fastify.addHook('onRoute', (options) => {
    const route = `${String(options.method)} ${options.url}`;
    const level = isRoutine(route) ? 'debug' : 'info';
    // A route that is not logged gets no hook, and so pays nothing.
    if (logLevel !== 'debug' && logLevel !== level) return;
    const write: onResponseHookHandler = ({ id, ip }, { statusCode, elapsedTime }, done) => {
      log[level]('Answered a request', {
        requestId: id,
        route,
        status: statusCode,
        durationMs: Math.round(elapsedTime),
        address: ip,
      });
      done();
    };
    options.onResponse = [options.onResponse ?? [], write].flat();
  });
}
