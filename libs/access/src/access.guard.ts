import { type Operation, operations } from '@berthage/contracts';
import { admit, bearerToken, operationOf, Problem, readInput, Settings } from '@berthage/platform';
import { type CanActivate, type ExecutionContext, Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Access } from './access.service';
import type { Caller } from './caller';
import { hashToken } from './tokens';

/** Authenticates and validates every request but those of workers, which have a guard of their own. */
@Injectable()
export class AccessGuard implements CanActivate {
  constructor(
    private readonly access: Access,
    private readonly settings: Settings,
  ) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    const operation = operationOf(context);
    const { access }: Operation = operations[operation];
    if (access === 'public' || access === 'worker') return true;

    const [request, reply] = context.getArgs<[FastifyRequest, FastifyReply]>();
    const token = bearerToken(request);
    if (token === undefined)
      throw new Problem('UNAUTHENTICATED', 'Send a key in the header "Authorization: Bearer KEY".');
    const tokenHash = hashToken(token);
    const principal = await this.access.authenticate(tokenHash);
    if (principal === undefined) throw new Problem('UNAUTHENTICATED', 'This server does not know that key.');

    const input = await readInput(operation, request, reply, this.settings);
    const isDryRun = (request.query as { dryRun?: string }).dryRun?.toLowerCase() === 'true';
    const caller: Caller = {
      principal,
      tokenHash,
      operation,
      requestId: request.id,
      idempotency: isDryRun ? undefined : input.idempotency,
    };
    admit(request, { ...input, caller });
    return true;
  }
}
