import type { BodyOf, IssuedServiceToken } from '@berthage/contracts';
import { Database, Prisma, Problem } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { appendAuditEntry } from '../audit/audit.store';
import type { Visitor } from '../caller';
import { issueCredential, toServiceToken, toTrust } from '../credentials/credentials.store';
import { suspended } from '../refusals';
import { hashToken } from '../tokens';
import { unmetCondition } from './conditions';
import { Issuers } from './issuers';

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
    const trust = await this.database.queries.trust.findUnique({ where: { id: trustId }, include: { org: true } });
    if (trust === null) throw unknown;
    const claims = await this.issuers.verify(idToken, trust);
    const unmet = unmetCondition(toTrust(trust).claims, claims);
    if (unmet !== undefined) {
      const value = claims[unmet] === undefined ? 'missing' : JSON.stringify(claims[unmet]);
      throw new Problem('UNAUTHENTICATED', `The trust does not let this job in: its claim ${unmet} is ${value}.`);
    }
    if (trust.org.suspendedAt !== null) throw suspended();

    const { name, orgId, projectId, environmentId, environment, scopes, createdBy, tokenLifetimeMs } = trust;
    // Without the signature, of which there can be several that are valid.
    const exchangedFor = hashToken(idToken.slice(0, idToken.lastIndexOf('.')));
    return this.database.transaction(async (tx) => {
      // The lock puts this before the trust's deletion, which then revokes the token.
      if ((await tx.$executeRaw`SELECT FROM trusts WHERE id = ${trustId} FOR SHARE`) === 0) throw unknown;
      const { row, token } = await issueCredential(tx, {
        ...{ name, orgId, projectId, environmentId, environment, scopes, createdBy, trustId, exchangedFor },
        kind: 'service_token',
        expiresAt: new Date(Date.now() + tokenLifetimeMs),
      }).catch((error: unknown) => {
        if (!(error instanceof Prisma.PrismaClientKnownRequestError && error.code === 'P2002')) throw error;
        throw new Problem('UNAUTHENTICATED', 'This OIDC token has already been exchanged. Ask the issuer for another.');
      });
      const after = Object.fromEntries(AUDITED_CLAIMS.map((claim) => [claim, claims[claim]]));
      const actor = { actor: name, userId: null, credentialId: row.id };
      await appendAuditEntry(tx, visitor, actor, { target: trustId, orgId, projectId, after });
      return { ...toServiceToken(row), token };
    });
  }
}
