import { type Invitation, isAtLeast, type User } from '@berthage/contracts';
import { type Prisma, Problem, type Queries } from '@berthage/platform';
import type { Audited } from '../audit/audit.store';
import { nameOf } from '../principal';
import { suspended } from '../refusals';
import { hashToken } from '../tokens';
import { saveRole } from './members.store';
import { lockOrg } from './orgs.store';

type InvitationRow = Prisma.InvitationGetPayload<{ include: { org: true } }>;

export async function findInvitation(db: Queries, token: string): Promise<InvitationRow> {
  const row = await db.invitation.findFirst({
    where: { tokenHash: hashToken(token), expiresAt: { gt: new Date() } },
    include: { org: true },
  });
  if (row === null) throw new Problem('NOT_FOUND', 'This invitation has been used or withdrawn, or has expired.');
  if (row.org.suspendedAt !== null) throw suspended();
  return row;
}

/** Uses up the invitation. It never lowers a role that the user already has. */
export async function join(tx: Queries, token: string, user: User): Promise<{ result: Invitation; audit: Audited }> {
  await lockOrg(tx, (await findInvitation(tx, token)).orgId);
  const row = await findInvitation(tx, token);
  const { id, orgId, projectId, email, role } = row;
  if (email !== user.email)
    throw new Problem('FORBIDDEN', `The invitation is for ${email}, and you are signed in as ${nameOf(user)}.`);

  await tx.invitation.delete({ where: { id } });
  const held = await tx.roleGrant.findFirst({ where: { userId: user.id, orgId, projectId } });
  if (held === null || !isAtLeast(held.role, role)) await saveRole(tx, { orgId, projectId }, user.id, role);
  return {
    result: toInvitation(row),
    audit: { target: id, orgId, projectId: projectId ?? undefined, after: { email, role } },
  };
}

export function toInvitation({ org, orgId, tokenHash, createdAt, expiresAt, ...row }: InvitationRow): Invitation {
  return { ...row, org: org.slug, createdAt: createdAt.toISOString(), expiresAt: expiresAt.toISOString() };
}
