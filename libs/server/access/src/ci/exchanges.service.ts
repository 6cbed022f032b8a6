import type { BodyOf, IssuedServiceToken } from '@berthage/contracts';
import { Database, Problem } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { appendAuditEntry } from '../audit/audit.store';
import type { Visitor } from '../caller';
import { toServiceToken } from '../credentials/credentials.store';
import { suspended } from '../refusals';
import { hashToken } from '../tokens';
import { unmetCondition } from './conditions';
import { Issuers } from './issuers';
import { findTrustWithOrg, issueTrustToken, lockTrust, toTrust } from './trusts.store';

/** Claims that say which job it was, at GitHub and GitLab. */
const AUDITED_CLAIMS = ['sub', 'repository', 'project_path', 'ref', 'sha', 'actor', 'user_login', 'run_id', 'job_id'];

@Injectable()
export class Exchanges {
  constructor(
    private readonly database: Database,
    private readonly issuers: Issuers,
  ) {}

  async exchange(visitor: Visitor, { trustId, idToken }: BodyOf<'exchangeToken'>): Promise<IssuedServiceToken> {
    const unknown = new Problem('UNAUTHENTICATED', `There is no trust ${trustId}.`);
    const trust = await findTrustWithOrg(this.database.queries, trustId);
    if (trust === null) throw unknown;
    const claims = await this.issuers.verify(idToken, trust);
    const unmet = unmetCondition(toTrust(trust).claims, claims);
    if (unmet !== undefined) {
      const value = claims[unmet] === undefined ? 'missing' : JSON.stringify(claims[unmet]);
      throw new Problem('UNAUTHENTICATED', `The trust does not let this job in: its claim ${unmet} is ${value}.`);
    }
    if (trust.org.suspendedAt !== null) throw suspended();

    const { name, orgId, projectId } = trust;
    // The hash leaves out the signature: one token can have several valid ones, and must still be exchanged only once.
    const exchangedFor = hashToken(idToken.slice(0, idToken.lastIndexOf('.')));
    return this.database.transaction(async (tx) => {
      if (!(await lockTrust(tx, trustId))) throw unknown;
      const { row, token } = await issueTrustToken(tx, trust, exchangedFor);
      const after = Object.fromEntries(AUDITED_CLAIMS.map((claim) => [claim, claims[claim]]));
      const actor = { actor: name, userId: null, credentialId: row.id };
      await appendAuditEntry(tx, visitor, actor, { target: trustId, orgId, projectId, after });
      return { ...toServiceToken(row), token };
    });
  }
}
