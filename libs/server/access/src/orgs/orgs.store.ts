import type { Org } from '@berthage/contracts';
import { newId, Problem, type Queries, type Rows } from '@berthage/platform';
import { revokeCredentials } from '../credentials/credentials.store';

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
  await tx.$executeRaw`SELECT FROM organizations WHERE id = ${id} FOR NO KEY UPDATE`;
  const org = await tx.organization.findFirst({ where: { id, deletedAt: null } });
  if (org === null) throw Problem.notFound('The organization');
  return org;
}

export async function markOrgDeleted(tx: Queries, orgId: string): Promise<void> {
  await tx.organization.update({ where: { id: orgId }, data: { deletedAt: new Date() } });
  await tx.roleGrant.deleteMany({ where: { orgId } });
  await tx.invitation.deleteMany({ where: { orgId } });
  await revokeCredentials(tx, { orgId });
}

export function toOrg({ id, slug, planName, suspendedAt, createdAt }: Rows.Organization): Org {
  return { id, slug, plan: planName, suspended: suspendedAt !== null, createdAt: createdAt.toISOString() };
}
