import { isAtLeast, type Member, type Page, type PageQuery, type Role } from '@berthage/contracts';
import { newestFirst, newId, type Prisma, Problem, type Queries, toPage } from '@berthage/platform';
import { toUser } from '../users.store';

interface Place {
  orgId: string;
  /** Null for the organization as a whole. */
  projectId: string | null;
}

type UserWithRoles = Prisma.UserGetPayload<{ include: { roles: true } }>;

/** With `projectId`, only those who have a role in that project. */
export async function listMembers(db: Queries, { orgId, projectId }: Place, query: PageQuery): Promise<Page<Member>> {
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
export async function saveRole(tx: Queries, place: Place, userId: string, role: Role | null): Promise<void> {
  await tx.roleGrant.deleteMany({ where: { ...place, userId } });
  if (role !== null) await tx.roleGrant.create({ data: { id: newId('rol'), ...place, userId, role } });
  if (place.projectId !== null) return;

  if ((await tx.roleGrant.count({ where: { ...place, role: 'owner' } })) === 0)
    throw new Problem('INVALID_STATE', 'An organization needs an owner. Make someone else one first.');
  // Or someone who saw it coming could keep a link that lets them back in.
  if (role === 'owner') return;
  const beyondThem = role !== null && isAtLeast(role, 'admin') ? { role: 'owner' as const } : {};
  await tx.invitation.deleteMany({ where: { orgId: place.orgId, createdBy: userId, ...beyondThem } });
}

export async function removeFromOrg(tx: Queries, orgId: string, userId: string): Promise<void> {
  await tx.roleGrant.deleteMany({ where: { orgId, userId } });
  await saveRole(tx, { orgId, projectId: null }, userId, null);
}

function toMember(row: UserWithRoles): Member {
  return {
    user: toUser(row),
    role: row.roles.find(({ projectId }) => projectId === null)?.role ?? null,
    projects: row.roles.flatMap(({ projectId, role }) => (projectId === null ? [] : { projectId, role })),
  };
}
