import { type Operation, operations, type Permission } from '@berthage/contracts';
import {
  afterCommit,
  Database,
  findFirstAnswer,
  Log,
  oncePerKey,
  Problem,
  type Queries,
  Wakeups,
} from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { actorOf, appendAuditEntry, type Audited } from './audit/audit.store';
import type { Caller } from './caller';
import { decideAccess, type Scope } from './decide-access';
import type { Principal } from './principal';
import { findPrincipal, findTokenHash, recordCredentialUse } from './principal.store';
import { refusalFor, refusesResize } from './refusals';
import { refuseIfExpired } from './run-tokens/run-token-rules';
import { lockUser } from './users.store';

/** How long a credential or role that was taken away may still be honoured. */
export const PRINCIPAL_TTL_MS = 500;

/** The operations that need only these permissions are frequent, and take nobody's rights away. */
const LEAVE_RIGHTS_ALONE = new Set<Operation['access']>(['read_runs', 'run', 'upload', 'deploy', 'work']);

/** A scope, with what to call it if the caller may not know that it exists. */
export interface NamedScope extends Scope {
  name: string;
}

export const INSTALLATION: NamedScope = { name: 'The installation' };

/** What a change answers, and what its audit entry says. A dry run has no `audit`, and a change of several things has one for each. */
export interface Changed<Result> {
  result: Result;
  audit: Audited | Audited[] | undefined;
}

@Injectable()
export class Access {
  private readonly principals = new LRUCache<string, Principal>({
    max: 10_000,
    ttl: PRINCIPAL_TTL_MS,
    ignoreFetchAbort: true,
    fetchMethod: async (tokenHash) => {
      const db = this.database.queries;
      const found = await findPrincipal(db, tokenHash);
      if (found?.isLastUseStale) await recordCredentialUse(db, found.principal.credentialId);
      return found?.principal;
    },
  });

  constructor(
    private readonly database: Database,
    private readonly wakeups: Wakeups,
    private readonly log: Log,
  ) {}

  authenticate(tokenHash: string): Promise<Principal | undefined> {
    return this.principals.fetch(tokenHash);
  }

  /** Whether a credential that was used earlier would still be given the permission. */
  async stillHolds(credentialId: string, permission: Permission, scope: Scope): Promise<boolean> {
    const tokenHash = await findTokenHash(this.database.queries, credentialId);
    const principal = tokenHash === undefined ? undefined : await this.authenticate(tokenHash);
    return principal !== undefined && decideAccess(principal, permission, scope).kind === 'allowed';
  }

  /** The caller's rights as they are this moment, for lists that must show what was just created. */
  async refreshed<Who extends Principal>(caller: Caller<Who>, db = this.database.queries): Promise<Who> {
    const found = await findPrincipal(db, caller.tokenHash);
    if (found === undefined) throw new Problem('UNAUTHENTICATED', 'This credential is no longer valid.');
    return found.principal as Who;
  }

  /** Demands the permission that the caller's operation declares, or a further one. Call it again after a wait. */
  async require(caller: Caller, scope: NamedScope, permission?: Permission): Promise<void> {
    if (caller.runToken) refuseIfExpired(caller.runToken);
    const cached = await this.authenticate(caller.tokenHash);
    if (cached && refusalOf(cached, caller, scope, permission) === undefined) return;
    const refusal = refusalOf(await this.refreshed(caller), caller, scope, permission);
    if (refusal === undefined) return;
    await this.auditRefusal(caller, scope, refusal);
    throw refusal;
  }

  /** Demands the operation's permission, or a further one, as things stand. A change that has waited for a lock calls it again. */
  async confirm(tx: Queries, caller: Caller, scope: NamedScope, permission?: Permission): Promise<Principal> {
    const principal = await this.refreshed(caller, tx);
    const refusal = refusalOf(principal, caller, scope, permission);
    if (refusal) throw refusal;
    return principal;
  }

  /**
   * What this very request was answered before, if it was. `change` looks by itself. This is for a check that comes
   * before it, and that the first request's own effect would now fail, such as finding the project that it deleted.
   */
  async firstAnswer({ principal, token, idempotency }: Caller): Promise<{ result: unknown } | undefined> {
    return idempotency && findFirstAnswer(this.database.queries, { ...principal, token }, idempotency);
  }

  /** The one way to change anything: authorizing, the idempotency key, the change and its audit entry share a commit. */
  async change<Result>(
    caller: Caller,
    scope: NamedScope,
    work: (tx: Queries) => Promise<Changed<Result>>,
  ): Promise<Result> {
    const share = caller.operation === 'uploadArtifact' ? this.database.uploads : this.database;
    const owner = scope.projectId ?? scope.orgId ?? caller.principal.credentialId;
    try {
      return await share.transaction(
        async (tx) => {
          const { user } = caller.principal;
          if (user && operations[caller.operation].access === 'account') await lockUser(tx, user.id);
          const principal = await this.confirm(tx, caller, scope);
          if (!LEAVE_RIGHTS_ALONE.has(operations[caller.operation].access))
            afterCommit(tx, () => this.wakeups.wake(`rights:${scope.orgId ?? user?.id ?? ''}`));

          const audited = async (): Promise<Result> => {
            const { result, audit } = await work(tx);
            const { orgId, projectId } = scope;
            for (const entry of [audit ?? []].flat())
              await appendAuditEntry(tx, caller, actorOf(principal), { orgId, projectId, ...entry });
            return result;
          };
          const { idempotency, token } = caller;
          return idempotency ? oncePerKey(tx, { ...principal, token }, idempotency, audited) : audited();
        },
        { owner },
      );
    } catch (error) {
      if (error instanceof Problem) await this.auditRefusal(caller, scope, error);
      throw error;
    }
  }

  /** Audits a refused change of size. An outsider's tries are left out, or anyone could write to an organization's log. */
  private async auditRefusal(caller: Caller, { orgId, projectId }: Scope, { code, message }: Problem): Promise<void> {
    if (!refusesResize(caller, code) || caller.isDryRun || code === 'NOT_FOUND' || code === 'UNAUTHENTICATED') return;
    const after = safeForJsonb({ code, detail: message, request: caller.body ?? {} });
    const target = caller.environment ?? projectId ?? 'catalogue';
    await appendAuditEntry(this.database.queries, caller, actorOf(caller.principal), {
      orgId,
      projectId,
      target,
      after,
      outcome: 'refused',
    }).catch((error: unknown) => this.log.failure('Recording a refusal failed', error));
  }
}

/** A refused request may hold a NUL or half a surrogate pair, and jsonb stores neither. */
function safeForJsonb(fields: object): object {
  const clean = (_: string, value: unknown): unknown =>
    typeof value === 'string' ? value.toWellFormed().replaceAll('\0', '␀') : value;
  return JSON.parse(JSON.stringify(fields, clean)) as object;
}

function refusalOf(principal: Principal, caller: Caller, scope: NamedScope, further?: Permission): Problem | undefined {
  const { access }: Operation = operations[caller.operation];
  const permission = further ?? access;
  // Operations on the caller's own account need no role, so the guard's check was the whole check.
  if ((permission === 'signed_in' || permission === 'account') && scope.projectId === undefined) return undefined;
  if (permission === 'signed_in' || permission === 'account' || permission === 'public' || permission === 'worker')
    throw new Error(`${caller.operation} has no permission to check`);
  const decision = decideAccess(principal, permission, { environment: caller.environment, ...scope });
  return refusalFor(decision, caller, scope.name);
}
