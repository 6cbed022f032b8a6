import { isAtLeast, type Member, type Page, type PageQuery, type Role } from '@berthage/contracts';
import { newestFirst, newId, type Prisma, Problem, type Queries, toPage } from '@berthage/platform';
import { getUser, toUser } from '../users.store';

interface RoleScope {
  orgId: string;
  /** Null for the organization as a whole. */
  projectId: string | null;
}

type UserWithRoles = Prisma.UserGetPayload<{ include: { roles: true } }>;

/** With `projectId`, only those who have a role in that project. */
export async function listMembers(
  db: Queries,
  { orgId, projectId }: RoleScope,
  query: PageQuery,
): Promise<Page<Member>> {
  const reaches = projectId === null ? {} : { OR: [{ projectId: null }, { projectId }] };
  const rows = await db.user.findMany({
    ...newestFirst(query, { roles: { some: { orgId, ...reaches } } }),
    include: { roles: { where: { orgId }, orderBy: { id: 'asc' } } },
  });
  return toPage(rows, query, ({ id }) => id, toMember);
}

/** Someone who is not in the organization is not found, so that its admins cannot learn who else has an account. */
export async function getMember(db: Queries, orgId: string, userId: string): Promise<Member> {
  const row = await db.user.findFirst({
    where: { id: userId, roles: { some: { orgId } } },
    include: { roles: { where: { orgId }, orderBy: { id: 'asc' } } },
  });
  if (row === null) throw Problem.notFound(`The member ${userId}`);
  return toMember(row);
}

/** The caller holds the organization's lock. A null role takes the user's role there away. */
export async function saveRole(tx: Queries, scope: RoleScope, userId: string, role: Role | null): Promise<void> {
  await tx.roleGrant.deleteMany({ where: { ...scope, userId } });
  if (role !== null) await tx.roleGrant.create({ data: { id: newId('rol'), ...scope, userId, role } });
  // An invitation that is still open would undo this once it is accepted.
  await deleteInvitationsTo(tx, userId, scope);
  if (scope.projectId !== null) return;

  if ((await tx.roleGrant.count({ where: { ...scope, role: 'owner' } })) === 0)
    throw new Problem('INVALID_STATE', 'An organization needs an owner. Make someone else one first.');
  // Invitations that the user could no longer make are withdrawn. Otherwise someone who expected to be removed or
  // demoted could keep a link that lets them back in.
  if (role === 'owner') return;
  const aboveTheirRole = role !== null && isAtLeast(role, 'admin') ? { role: 'owner' as const } : {};
  await tx.invitation.deleteMany({ where: { orgId: scope.orgId, createdBy: userId, ...aboveTheirRole } });
}

export async function removeFromOrg(tx: Queries, orgId: string, userId: string): Promise<void> {
  await tx.roleGrant.deleteMany({ where: { orgId, userId } });
  await deleteInvitationsTo(tx, userId, { orgId });
  await saveRole(tx, { orgId, projectId: null }, userId, null);
}

/**
 * Deletes a user's invitations. Without `projectId`, that takes those to the organization and to each of its projects.
 */
async function deleteInvitationsTo(
  tx: Queries,
  userId: string,
  scope: { orgId: string; projectId?: string | null },
): Promise<void> {
  const { email } = await getUser(tx, userId);
  if (email !== null) await tx.invitation.deleteMany({ where: { ...scope, email } });
}

function toMember(row: UserWithRoles): Member {
  return {
    user: toUser(row),
    role: row.roles.find(({ projectId }) => projectId === null)?.role ?? null,
    projects: row.roles.flatMap(({ projectId, role }) => (projectId === null ? [] : { projectId, role })),
  };
}
