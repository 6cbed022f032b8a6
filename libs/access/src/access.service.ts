import { type Operation, operations, type Permission } from '@berthage/contracts';
import { Database, newId, oncePerKey, Problem, type Queries } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { findPrincipal } from './access.store';
import type { Caller } from './caller';
import { decideAccess, type Principal, type Scope } from './decide-access';

/** How long a credential or role that was taken away may still be honoured. */
const PRINCIPAL_TTL_MS = 500;

/** A scope, with what to call it if the caller may not know that it exists. */
export interface NamedScope extends Scope {
  name: string;
}

export const INSTALLATION: NamedScope = { name: 'The installation' };

/** What a change answers, and what its audit entry says. A dry run has no `audit`. */
export interface Changed<Result> {
  result: Result;
  audit: { target: string; orgId?: string; before?: object | null; after?: object | null } | undefined;
}

@Injectable()
export class Access {
  private readonly principals = new LRUCache<string, Principal>({
    max: 10_000,
    ttl: PRINCIPAL_TTL_MS,
    ignoreFetchAbort: true,
    fetchMethod: (tokenHash) => findPrincipal(this.database.queries, tokenHash),
  });

  constructor(private readonly database: Database) {}

  authenticate(tokenHash: string): Promise<Principal | undefined> {
    return this.principals.fetch(tokenHash);
  }

  /** The caller's rights as they are this moment, for lists that must show what was just created. */
  async refreshed(caller: Caller, db = this.database.queries): Promise<Principal> {
    const principal = await findPrincipal(db, caller.tokenHash);
    if (principal === undefined) throw new Problem('UNAUTHENTICATED', 'This credential is no longer valid.');
    return principal;
  }

  /** Demands the permission that the caller's operation declares, or a further one. */
  async require(caller: Caller, scope: NamedScope, permission = permissionOf(caller)): Promise<void> {
    if (decideAccess(caller.principal, permission, scope).kind === 'allowed') return;
    demand(await this.refreshed(caller), permission, scope);
  }

  /** The one way to change anything: authorizing, the idempotency key, the change and its audit entry share a commit. */
  change<Result>(caller: Caller, scope: NamedScope, work: (tx: Queries) => Promise<Changed<Result>>): Promise<Result> {
    return this.database.transaction(async (tx) => {
      const principal = await this.refreshed(caller, tx);
      demand(principal, permissionOf(caller), scope);
      const { credentialId } = principal;

      const audited = async (): Promise<Result> => {
        const { result, audit } = await work(tx);
        if (audit === undefined) return result;
        await tx.auditEntry.create({
          data: {
            id: newId('aud'),
            orgId: audit.orgId ?? scope.orgId,
            projectId: scope.projectId,
            userId: principal.user.id,
            credentialId,
            requestId: caller.requestId,
            action: caller.operation.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
            target: audit.target,
            before: audit.before ?? undefined,
            after: audit.after ?? undefined,
          },
        });
        return result;
      };
      return caller.idempotency ? oncePerKey(tx, credentialId, caller.idempotency, audited) : audited();
    });
  }
}

function permissionOf({ operation }: Caller): Permission {
  const { access }: Operation = operations[operation];
  if (access === 'public' || access === 'signed_in' || access === 'worker')
    throw new Error(`${operation} has no permission to check`);
  return access;
}

function demand(principal: Principal, permission: Permission, scope: NamedScope): void {
  const decision = decideAccess(principal, permission, scope);
  if (decision.kind === 'hidden') throw Problem.notFound(scope.name);
  if (decision.kind === 'forbidden') {
    throw new Problem(
      'FORBIDDEN',
      decision.needs === 'operator'
        ? 'Only an operator may do this.'
        : `This needs the role ${decision.needs} or higher.`,
    );
  }
}
