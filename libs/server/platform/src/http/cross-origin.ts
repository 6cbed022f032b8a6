import { endpointOf, type Operation, type OperationName, operations } from '@berthage/contracts';
import type { FastifyInstance, FastifyReply } from 'fastify';

/** A browser sends no cookie where the allowed origin is `*`, and no answer ever says that credentials are allowed. */
const ANY_ORIGIN = { 'access-control-allow-origin': '*' };

/** Lets a page of any origin read this answer. That is only for requests that came with a run token. */
export function allowAnyOrigin(reply: FastifyReply): void {
  reply.headers({ ...ANY_ORIGIN, 'access-control-expose-headers': 'retry-after, x-request-id' });
}

/** A preflight does not show the token, so it is granted for the routes that a run token can call, and for no others. */
export function servePreflights(fastify: FastifyInstance): void {
  for (const name of Object.keys(operations) as OperationName[]) {
    const { runTokenScope }: Operation = operations[name];
    if (runTokenScope === undefined) continue;
    const { method, path } = endpointOf(name);
    const headers = {
      ...ANY_ORIGIN,
      'access-control-allow-methods': method,
      'access-control-allow-headers': 'authorization, cache-control, content-type, idempotency-key, last-event-id',
      'access-control-max-age': 7200,
    };
    fastify.options(path, (_request, reply) => void reply.status(204).headers(headers).send());
  }
}
