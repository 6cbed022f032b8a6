import { type Operation, type OperationName, operations } from '@berthage/contracts';
import { Problem } from '@berthage/platform';
import type { FastifyRequest } from 'fastify';
import type { RunToken } from './run-tokens.store';

export function isRunToken(token: string): boolean {
  return token.startsWith('bth_rt_');
}

/**
 * Takes a run token from the query, since an `EventSource` can send no header. No other credential is taken from there,
 * because a URL may end up in a proxy's log.
 */
export function runTokenInQuery(request: FastifyRequest, operation: OperationName): string | undefined {
  const { token } = request.query as { token?: unknown };
  if (operation !== 'followRun' || token === undefined) return undefined;
  if (typeof token === 'string' && isRunToken(token)) return token;
  throw new Problem('UNAUTHENTICATED', 'Only a run token can go in the query. Send a key in the header Authorization.');
}

export function refuseIfExpired({ expiresAt }: RunToken): void {
  if (expiresAt.getTime() <= Date.now()) throw new Problem('UNAUTHENTICATED', 'That run token has expired.');
}

/**
 * Refuses a request that the run token does not cover. Whether the token's maker may make the request is checked
 * afterwards, as for any credential.
 */
export function refuseBeyondRunToken(runToken: RunToken, operation: OperationName, request: FastifyRequest): void {
  refuseIfExpired(runToken);
  const { runTokenScope }: Operation = operations[operation];
  const { runId } = request.params as { runId?: string };
  if (runTokenScope === undefined) throw new Problem('FORBIDDEN', 'A run token can only read and signal its own run.');
  if (runId !== runToken.runId) throw Problem.notFound(`The run ${runId ?? ''}`);
  if (!runToken.scopes.includes(runTokenScope))
    throw new Problem('FORBIDDEN', `This needs a run token with the scope ${runTokenScope}.`);
}
