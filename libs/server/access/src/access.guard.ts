import { endpoints, type Operation, type OperationName, operations } from '@berthage/contracts';
import {
  admit,
  allowAnyOrigin,
  bearerToken,
  Database,
  operationOf,
  Problem,
  RateCounters,
  readInput,
  Settings,
  shareOf,
} from '@berthage/platform';
import { type CanActivate, type ExecutionContext, Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Access } from './access.service';
import { readCookie, refuseCrossSite } from './browser';
import type { Caller, Visitor } from './caller';
import { type Principal, tenantOf } from './principal';
import { filterWorkingTokens } from './principal.store';
import { RateLimits } from './rate-limits';
import { suspended } from './refusals';
import { isRunToken, refuseBeyondRunToken, runTokenInQuery } from './run-tokens/run-token-rules';
import { filterRunTokens, findRunToken, type RunToken } from './run-tokens/run-tokens.store';
import { TokenScreen } from './token-screen';
import { hashToken, isMiscopied } from './tokens';

/** Authenticates, limits and validates every request but those of workers, which have a guard of their own. */
@Injectable()
export class AccessGuard implements CanActivate {
  private readonly tokens: TokenScreen<Principal>;
  private readonly runTokens: TokenScreen<RunToken>;

  constructor(
    access: Access,
    database: Database,
    counters: RateCounters,
    private readonly rateLimits: RateLimits,
    private readonly settings: Settings,
  ) {
    const db = database.queries;
    this.tokens = new TokenScreen(counters, settings, {
      find: (tokenHash) => access.authenticate(tokenHash),
      filter: (tokenHashes) => filterWorkingTokens(db, tokenHashes),
      ownerOf: tenantOf,
    });
    this.runTokens = new TokenScreen<RunToken>(counters, settings, {
      find: (tokenHash) => findRunToken(db, tokenHash),
      filter: (tokenHashes) => filterRunTokens(db, tokenHashes),
      ownerOf: ({ runId }) => runId,
    });
  }

  async canActivate(context: ExecutionContext): Promise<boolean> {
    const operation = operationOf(context);
    const { access, runTokenScope, query: querySchema }: Operation = operations[operation];
    if (access === 'worker' || !endpoints[operation].includes(' /v1/')) return true;

    const [request, reply] = context.getArgs<[FastifyRequest, FastifyReply]>();
    const origin = this.settings.publicUrl ?? `${request.protocol}://${request.host}`;
    const visitor: Visitor = { operation, requestId: request.id, address: request.ip, origin };
    reply.header('cache-control', 'no-store').header('x-request-id', request.id);
    if (access === 'public') {
      this.rateLimits.admit(visitor.address, operation, reply);
      refuseCrossSite(request, origin, false);
      admit(request, { ...(await readInput(operation, request, reply, this.settings)), visitor });
      return true;
    }

    const { principal, token, tokenHash, runToken } = await this.identify(request, reply, operation, origin);
    this.rateLimits.admit(runToken?.id ?? principal.credentialId, operation, reply, runToken !== undefined);
    // Whoever holds a run token is outside the project, and must not use up its share.
    this.takeShare(request, operation, tenantOf(principal) + (runToken ? ' run tokens' : ''));
    if (runToken) refuseBeyondRunToken(runToken, operation, request);
    // The preflight lets a page of any origin send this request, which it may make only with a run token.
    else if (runTokenScope) refuseCrossSite(request, origin, false);
    if (access === 'signed_in' && principal.token?.isSuspended) throw suspended();
    if (access === 'account') requireOwnAccount(principal);

    const input = await readInput(operation, request, reply, this.settings);
    // Keys are kept by credential, and a token's holder must not use up those of its maker.
    if (runToken && input.idempotency) input.idempotency.key = `${runToken.id}\n${input.idempotency.key}`;
    const query = input.query as unknown as { dryRun?: boolean; environment?: string; expect?: string };
    // A token of one environment lists that environment's things unless it asks for others.
    if (querySchema?.shape.environment) query.environment ??= principal.token?.environment ?? undefined;
    const caller: Caller = {
      operation,
      requestId: visitor.requestId,
      address: visitor.address,
      origin,
      principal,
      token,
      tokenHash,
      runToken,
      environment: (input.params as { environment?: string }).environment ?? query.environment,
      body: input.body,
      isDryRun: query.dryRun === true,
      expected: query.expect === undefined ? undefined : (JSON.parse(query.expect) as Caller['expected']),
      idempotency: query.dryRun ? undefined : input.idempotency,
      share: input.share,
    };
    admit(request, Object.assign(input, { caller }));
    return true;
  }

  /** Event streams have limits of their own, so they are counted apart from their tenant's other requests. */
  private takeShare(request: FastifyRequest, operation: OperationName, tenant: string): void {
    const { response }: Operation = operations[operation];
    if (response === 'event_stream') shareOf(request).belongsTo(`${tenant} streams`, { maxOpen: Infinity });
    else shareOf(request).belongsTo(tenant, { maxOpen: this.settings.maxOpenRequests });
  }

  private async identify(
    request: FastifyRequest,
    reply: FastifyReply,
    operation: OperationName,
    origin: string,
  ): Promise<Pick<Caller, 'principal' | 'token' | 'tokenHash' | 'runToken'>> {
    const inQuery = runTokenInQuery(request, operation);
    const isCookie = request.headers.authorization === undefined && inQuery === undefined;
    const token = isCookie ? readCookie(request, origin, 'session') : (inQuery ?? bearerToken(request));
    if (token === undefined)
      throw new Problem('UNAUTHENTICATED', 'Sign in, or send a key in the header "Authorization: Bearer KEY".');

    const mayBeRunToken = !isCookie && isRunToken(token);
    if (mayBeRunToken) allowAnyOrigin(reply);
    const runToken = mayBeRunToken ? await this.runTokens.find(hashToken(token), request) : undefined;
    const tokenHash = runToken?.makerTokenHash ?? hashToken(token);
    const principal = await this.tokens.find(tokenHash, request);
    if (principal === undefined || (!runToken && (principal.kind === 'session') !== isCookie)) {
      const cause = isMiscopied(token)
        ? 'That key is incomplete or mistyped: its checksum does not match.'
        : `That ${mayBeRunToken ? 'run token' : 'key'} has expired, was revoked, or is of another server.`;
      throw new Problem('UNAUTHENTICATED', isCookie ? 'The session has ended. Sign in again.' : cause);
    }
    if (isCookie) refuseCrossSite(request, origin, true);
    return { principal, token, tokenHash, runToken };
  }
}

function requireOwnAccount(principal: Principal): void {
  if (principal.user !== null && !principal.isRestricted) return;
  const what = principal.token ? 'A service token' : 'A key that is limited to a role or an organization';
  throw new Problem('FORBIDDEN', `${what} cannot manage an account or its credentials.`);
}
