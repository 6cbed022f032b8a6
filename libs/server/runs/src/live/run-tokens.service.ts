import { Access, type Caller, issueRunToken } from '@berthage/access';
import type { IssuedRunToken, NewRunToken } from '@berthage/contracts';
import { HotPath, Settings } from '@berthage/platform';
import { refuseDuringUpgrade } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { scopeOfRun } from '../run-scope.store';

const DEFAULT_LIFE_MS = 3_600_000;

@Injectable()
export class RunTokens {
  constructor(
    private readonly hotPath: HotPath,
    private readonly access: Access,
    private readonly settings: Settings,
  ) {}

  async create(caller: Caller, runId: string, request: NewRunToken): Promise<IssuedRunToken> {
    const scope = await scopeOfRun(this.hotPath, runId);
    const scopes = [...new Set(request.scopes)];
    const wantedEnd = request.expiresAt === undefined ? Date.now() + DEFAULT_LIFE_MS : Date.parse(request.expiresAt);
    const { credentialId, expiresAt: makersEnd } = caller.principal;
    const expiresAt = new Date(Math.min(wantedEnd, makersEnd?.getTime() ?? Infinity));

    return this.access.change(caller, scope, async (tx) => {
      if (scopes.includes('signal')) await this.access.confirm(tx, caller, scope, 'run');
      await refuseDuringUpgrade(tx, this.settings.leaseMs, 'Run tokens');
      const issued = await issueRunToken(tx, credentialId, { runId, scopes, expiresAt });
      const after = { runTokenId: issued.id, scopes, expiresAt: issued.expiresAt };
      return { result: issued, audit: { target: runId, after } };
    });
  }
}
