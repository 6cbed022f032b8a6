import { type CredentialKind, isAtLeast, type Role, type User } from '@berthage/contracts';
import { Prisma, type Queries } from '@berthage/platform';
import type { Grant, Principal, Service } from './principal';

type Row = {
  credentialId: string;
  kind: CredentialKind;
  name: string;
  expiresAt: Date | null;
  orgId: string | null;
  maxRole: Role | null;
  grants: Grant[];
  isUseDue: boolean;
} & ({ user: User; token: null } | { user: null; token: Service['token'] });

const STANDS = Prisma.sql`c.revoked_at IS NULL AND (c.expires_at IS NULL OR c.expires_at > now())`;

/** `isUseDue` says that the credential's last use was noted more than a minute ago. */
export async function findPrincipal(
  db: Queries,
  tokenHash: string,
): Promise<{ principal: Principal; isUseDue: boolean } | undefined> {
  const [row] = await db.$queryRaw<Row[]>`
    SELECT c.id AS "credentialId", c.kind::text, c.name, c.expires_at AS "expiresAt", c.org_id AS "orgId",
      c.max_role::text AS "maxRole", coalesce(c.last_used_at < now() - interval '1 min', true) AS "isUseDue",
      (SELECT json_build_object('id', id, 'email', email, 'name', name, 'operator', operator)
       FROM users WHERE id = c.user_id) AS "user",
      (SELECT json_build_object('orgId', id, 'projectId', c.project_id, 'environmentId', c.environment_id,
         'environment', c.environment, 'scopes', c.scopes, 'isSuspended', suspended_at IS NOT NULL)
       FROM organizations WHERE id = c.org_id AND c.kind = 'service_token') AS token,
      (SELECT coalesce(json_agg(json_build_object('orgId', r.org_id, 'orgSlug', o.slug, 'projectId', r.project_id,
         'role', r.role, 'isSuspended', o.suspended_at IS NOT NULL) ORDER BY r.id), '[]')
       FROM roles r JOIN organizations o ON o.id = r.org_id
       WHERE r.user_id = c.user_id AND r.org_id = coalesce(c.org_id, r.org_id)) AS grants
    FROM credentials c WHERE c.token_hash = ${tokenHash} AND ${STANDS}`;
  if (row === undefined) return undefined;

  const { orgId, maxRole, grants, isUseDue, ...rest } = row;
  if (rest.user === null) return { principal: rest, isUseDue };
  const isRestricted = orgId !== null || maxRole !== null;
  const capped = (role: Role): Role => (maxRole !== null && isAtLeast(role, maxRole) ? maxRole : role);
  const principal = {
    ...rest,
    isRestricted,
    user: { ...rest.user, operator: rest.user.operator && !isRestricted },
    grants: grants.map((grant) => ({ ...grant, role: capped(grant.role) })),
  };
  return { principal, isUseDue };
}

export async function noteUse(db: Queries, credentialId: string): Promise<void> {
  await db.$executeRaw`
    UPDATE credentials SET last_used_at = now()
    WHERE id = (SELECT id FROM credentials WHERE id = ${credentialId} FOR NO KEY UPDATE SKIP LOCKED)`;
}

/** For what a credential started and that must end with it, such as a customer's worker. */
export async function findTokenHash(db: Queries, credentialId: string): Promise<string | undefined> {
  return (await db.credential.findUnique({ where: { id: credentialId }, select: { tokenHash: true } }))?.tokenHash;
}
