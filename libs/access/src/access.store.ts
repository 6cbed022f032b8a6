import { newId, type Queries, type Rows } from '@berthage/platform';
import type { Principal } from './decide-access';

export async function findPrincipal(db: Queries, tokenHash: string): Promise<Principal | undefined> {
  const [principal] = await db.$queryRaw<Principal[]>`
    SELECT c.id AS "credentialId",
      json_build_object('id', u.id, 'email', u.email, 'name', u.name, 'operator', u.operator) AS "user",
      (SELECT coalesce(json_agg(json_build_object(
         'orgId', r.org_id, 'orgSlug', o.slug, 'projectId', r.project_id, 'role', r.role)), '[]')
       FROM roles r JOIN organizations o ON o.id = r.org_id WHERE r.user_id = u.id) AS grants
    FROM credentials c JOIN users u ON u.id = c.user_id
    WHERE c.token_hash = ${tokenHash}`;
  return principal;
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
