import { Name } from '@berthage/contracts';
import { Database, Problem, type Queries, type Rows } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { appendAuditEntry, asUser } from '../audit/audit.store';
import type { Visitor } from '../caller';
import { getOpenInvitation, acceptInvitation } from '../orgs/invitations.store';
import { findPrincipal } from '../principal.store';
import { hashToken } from '../tokens';
import { insertUser, lockUser } from '../users.store';
import { insertIdentity, linkIdentity, lockIdentity } from './identities.store';
import type { OidcIdentity } from './oidc-provider';
import { SignIns } from './sign-ins.service';

/**
 * An identity gets an account through an invitation, or is added to one by its holder. It is never matched by email:
 * whoever made an account in somebody else's name would then share it with them.
 */
@Injectable()
export class OidcSignIns {
  constructor(
    private readonly database: Database,
    private readonly signIns: SignIns,
  ) {}

  /** Returns a session. */
  signIn(visitor: Visitor, identity: OidcIdentity, invitation: string | undefined): Promise<string> {
    return this.database.transaction(async (tx) => {
      const user = (await lockIdentity(tx, identity)) ?? (await signUp(tx, identity, invitation));
      if (invitation !== undefined)
        await appendAuditEntry(tx, visitor, asUser(user), (await acceptInvitation(tx, invitation, user)).audit);
      return (await this.signIns.completeSignIn(tx, visitor, user, undefined)).token;
    });
  }

  link(visitor: Visitor, identity: OidcIdentity, session: string): Promise<void> {
    return this.database.transaction(async (tx) => {
      const holder = (await findPrincipal(tx, hashToken(session)))?.principal.user;
      if (holder) await lockUser(tx, holder.id);
      const { principal } = (await findPrincipal(tx, hashToken(session))) ?? {};
      if (principal?.kind !== 'session' || principal.user === null)
        throw new Problem('UNAUTHENTICATED', 'The session has ended.');
      const { issuer, subject } = identity;
      const { id: userId } = principal.user;
      await linkIdentity(tx, identity, userId);
      if ((await lockIdentity(tx, identity))?.id !== userId)
        throw new Problem('ALREADY_EXISTS', 'That identity belongs to another account.');
      await appendAuditEntry(tx, visitor, asUser(principal.user), { target: userId, after: { issuer, subject } });
    });
  }
}

async function signUp(tx: Queries, identity: OidcIdentity, invitation: string | undefined): Promise<Rows.User> {
  if (invitation === undefined) throw new Problem('FORBIDDEN', 'That identity has no account here.');
  const { email } = await getOpenInvitation(tx, invitation);
  const user = await insertUser(tx, { email, name: Name.safeParse(identity.name).data ?? email });
  await insertIdentity(tx, identity, user.id);
  return user;
}
