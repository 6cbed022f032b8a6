import { Name } from '@berthage/contracts';
import { Database, Problem, type Queries, type Rows } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { appendAuditEntry, asUser } from '../audit/audit.store';
import type { Visitor } from '../caller';
import { findInvitation, join } from '../orgs/invitations.store';
import { findPrincipal } from '../principal.store';
import { hashToken } from '../tokens';
import { getUser, insertUser, lockUser } from '../users.store';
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
      const user = (await userOf(tx, identity)) ?? (await newUser(tx, identity, invitation));
      if (invitation !== undefined)
        await appendAuditEntry(tx, visitor, asUser(user), (await join(tx, invitation, user)).audit);
      return (await this.signIns.enter(tx, visitor, user, undefined)).token;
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
      await tx.identity.createMany({ data: { issuer, subject, userId }, skipDuplicates: true });
      if ((await userOf(tx, identity))?.id !== userId)
        throw new Problem('ALREADY_EXISTS', 'That identity belongs to another account.');
      await appendAuditEntry(tx, visitor, asUser(principal.user), { target: userId, after: { issuer, subject } });
    });
  }
}

/** The lock makes a password reset, which deletes the identity, wait and then revoke the session that this leads to. */
async function userOf(tx: Queries, { issuer, subject }: OidcIdentity): Promise<Rows.User | undefined> {
  const [found] = await tx.$queryRaw<{ userId: string }[]>`
    SELECT user_id AS "userId" FROM identities WHERE issuer = ${issuer} AND subject = ${subject} FOR SHARE`;
  return found ? getUser(tx, found.userId) : undefined;
}

async function newUser(
  tx: Queries,
  { issuer, subject, name }: OidcIdentity,
  invitation: string | undefined,
): Promise<Rows.User> {
  if (invitation === undefined) throw new Problem('FORBIDDEN', 'That identity has no account here.');
  const { email } = await findInvitation(tx, invitation);
  const user = await insertUser(tx, { email, name: Name.safeParse(name).data ?? email });
  await tx.identity.create({ data: { issuer, subject, userId: user.id } });
  return user;
}
