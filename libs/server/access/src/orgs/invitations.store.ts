import {
  type Invitation,
  isAtLeast,
  type NewInvitation,
  type Page,
  type PageQuery,
  type User,
} from '@berthage/contracts';
import { newestFirst, newId, type Prisma, Problem, type Queries, type Rows, toPage } from '@berthage/platform';
import type { Audited } from '../audit/audit.store';
import { nameOf } from '../principal';
import { suspended } from '../refusals';
import { hashToken } from '../tokens';
import { saveRole } from './members.store';
import { lockOrg } from './orgs.store';

type InvitationRow = Prisma.InvitationGetPayload<{ include: { org: true } }>;

export async function listOpenInvitations(db: Queries, orgId: string, query: PageQuery): Promise<Page<Invitation>> {
  const page = newestFirst(query, { orgId, expiresAt: { gt: new Date() } });
  return toPage(await db.invitation.findMany({ ...page, include: { org: true } }), query, ({ id }) => id, toInvitation);
}

export function countInvitations(db: Queries, orgId: string): Promise<number> {
  return db.invitation.count({ where: { orgId } });
}

export function findInvitationById(db: Queries, orgId: string, id: string): Promise<Rows.Invitation | null> {
  return db.invitation.findFirst({ where: { id, orgId } });
}

export async function insertInvitation(
  tx: Queries,
  fields: NewInvitation & Pick<Rows.Invitation, 'orgId' | 'tokenHash' | 'createdBy' | 'expiresAt'>,
): Promise<Invitation> {
  return toInvitation(await tx.invitation.create({ data: { id: newId('inv'), ...fields }, include: { org: true } }));
}

export async function deleteInvitation(tx: Queries, id: string): Promise<void> {
  await tx.invitation.deleteMany({ where: { id } });
}

/** Deletes any invitation of the same person to the same organization or project. */
export async function deleteEarlierInvitation(
  tx: Queries,
  orgId: string,
  { email, projectId }: NewInvitation,
): Promise<void> {
  await tx.invitation.deleteMany({ where: { orgId, email, projectId: projectId ?? null } });
}

/** Throws unless the invitation can be accepted. */
export async function getOpenInvitation(db: Queries, token: string): Promise<InvitationRow> {
  const row = await db.invitation.findFirst({
    where: { tokenHash: hashToken(token), expiresAt: { gt: new Date() } },
    include: { org: true },
  });
  if (row === null) throw new Problem('NOT_FOUND', 'This invitation has been used or withdrawn, or has expired.');
  if (row.org.suspendedAt !== null) throw suspended();
  return row;
}

/** Uses up the invitation. It never lowers a role that the user already has. */
export async function acceptInvitation(
  tx: Queries,
  token: string,
  user: User,
): Promise<{ result: Invitation; audit: Audited }> {
  await lockOrg(tx, (await getOpenInvitation(tx, token)).orgId);
  const row = await getOpenInvitation(tx, token);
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
