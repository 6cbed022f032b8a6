import type { Org, Page, PageQuery } from '@berthage/contracts';
import { newestFirst, newId, Prisma, Problem, type Queries, type Rows, Statement, toPage } from '@berthage/platform';
import { revokeCredentialsIn } from '../credentials/credentials.store';

const FOREIGN_KEY_VIOLATION = 'P2003';

const LOCK_ORG = new Statement<{ id: string }>(
  'lock-org',
  'SELECT FROM organizations WHERE id = @id FOR NO KEY UPDATE',
);

export function findOrgBySlug(db: Queries, slug: string): Promise<Rows.Organization | null> {
  return db.organization.findFirst({ where: { slug, deletedAt: null } });
}

export async function listOrgs(db: Queries, ids: string[] | 'all', query: PageQuery): Promise<Page<Org>> {
  // The ids are under AND because the page's cursor is a filter on `id` too, and would replace them.
  const where = { deletedAt: null, AND: ids === 'all' ? [] : [{ id: { in: ids } }] };
  return toPage(await db.organization.findMany(newestFirst(query, where)), query, ({ id }) => id, toOrg);
}

export function countOrgs(db: Queries): Promise<number> {
  return db.organization.count({ where: { deletedAt: null } });
}

/** Undefined if the slug is taken. */
export async function insertOrg(tx: Queries, slug: string, ownerId: string): Promise<Rows.Organization | undefined> {
  const [org] = await tx.organization.createManyAndReturn({
    data: { id: newId('org'), slug, planName: 'default' },
    skipDuplicates: true,
  });
  if (org) await tx.roleGrant.create({ data: { id: newId('rol'), userId: ownerId, orgId: org.id, role: 'owner' } });
  return org;
}

/** The lock under which an organization's members and projects come and go. Take it before any project's. */
export async function lockOrg(tx: Queries, id: string): Promise<Rows.Organization> {
  await LOCK_ORG.execute(tx, { id });
  const org = await tx.organization.findFirst({ where: { id, deletedAt: null } });
  if (org === null) throw Problem.notFound('The organization');
  return org;
}

/** Plans belong to the catalogue, which this module may not read. The foreign key says whether the plan exists. */
export async function updateOrg(
  tx: Queries,
  id: string,
  { plan, suspendedAt }: { plan: string | undefined; suspendedAt: Date | null },
): Promise<Rows.Organization> {
  try {
    return await tx.organization.update({ where: { id }, data: { planName: plan, suspendedAt } });
  } catch (error) {
    if (!(error instanceof Prisma.PrismaClientKnownRequestError && error.code === FOREIGN_KEY_VIOLATION)) throw error;
    throw Problem.invalid({ field: 'plan', message: `there is no plan ${plan ?? ''}` });
  }
}

export async function markOrgDeleted(tx: Queries, orgId: string): Promise<void> {
  await tx.organization.update({ where: { id: orgId }, data: { deletedAt: new Date() } });
  await tx.roleGrant.deleteMany({ where: { orgId } });
  await tx.invitation.deleteMany({ where: { orgId } });
  await revokeCredentialsIn(tx, { orgId });
}

export function toOrg({ id, slug, planName, suspendedAt, createdAt }: Rows.Organization): Org {
  return { id, slug, plan: planName, suspended: suspendedAt !== null, createdAt: createdAt.toISOString() };
}
