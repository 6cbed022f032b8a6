import { endpoints, type OperationName } from '@berthage/contracts';
import type { FastifyRequest } from 'fastify';

/** These stay open on purpose until there is news, so their time says nothing of the server's speed. */
const LONG_POLLS: readonly OperationName[] = ['workerClaim', 'workerHeartbeat', 'workerOutcomes', 'followRun'];

const TIMED = new Map<string, OperationName>(
  (Object.keys(endpoints) as OperationName[])
    .filter((name) => !LONG_POLLS.includes(name))
    .map((name) => [endpoints[name], name]),
);

/** The name under which a request's time is counted. Undefined for one that waits on purpose or is outside the API. */
export function timedOperation({ method, routeOptions, query }: FastifyRequest): OperationName | undefined {
  const waits = Number((query as { wait?: string } | undefined)?.wait) > 0;
  return waits ? undefined : TIMED.get(`${method} ${routeOptions.url ?? ''}`);
}
