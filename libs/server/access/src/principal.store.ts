import { type CredentialKind, isAtLeast, type Role, type User } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';
import type { Grant, Principal, Service } from './principal';

interface PrincipalRow {
  credentialId: string;
  kind: CredentialKind;
  name: string;
  expiresAt: Date | null;
  orgId: string | null;
  maxRole: Role | null;
  isLastUseStale: boolean;
  user: User | null;
  token: Service['token'] | null;
  grants: Grant[];
}

/** A service token has `token`, and any other credential has `user` and `grants`. */
const FIND_PRINCIPAL = new Statement<{ tokenHash: string }, PrincipalRow>(
  'find-principal',
  `SELECT c.id AS "credentialId", c.kind::text, c.name, c.expires_at AS "expiresAt", c.org_id AS "orgId",
    c.max_role::text AS "maxRole", coalesce(c.last_used_at < now() - interval '1 min', true) AS "isLastUseStale",
    (SELECT json_build_object('id', id, 'email', email, 'name', name, 'operator', operator)
     FROM users WHERE id = c.user_id) AS "user",
    (SELECT json_build_object('orgId', id, 'projectId', c.project_id, 'environmentId', c.environment_id,
       'environment', c.environment, 'scopes', c.scopes, 'isSuspended', suspended_at IS NOT NULL)
     FROM organizations WHERE id = c.org_id AND c.kind = 'service_token') AS token,
    (SELECT coalesce(json_agg(json_build_object('orgId', r.org_id, 'orgSlug', o.slug, 'projectId', r.project_id,
       'role', r.role, 'isSuspended', o.suspended_at IS NOT NULL) ORDER BY r.id), '[]')
     FROM roles r JOIN organizations o ON o.id = r.org_id
     WHERE r.user_id = c.user_id AND r.org_id = coalesce(c.org_id, r.org_id)) AS grants
  FROM credentials c
  WHERE c.token_hash = @tokenHash AND c.revoked_at IS NULL AND (c.expires_at IS NULL OR c.expires_at > now())`,
  { staysPrepared: true },
);

/** A locked row is skipped, so that a request never waits just to record when its credential was used. */
const RECORD_CREDENTIAL_USE = new Statement<{ id: string }>(
  'record-credential-use',
  `UPDATE credentials SET last_used_at = now()
  WHERE id = (SELECT id FROM credentials WHERE id = @id FOR NO KEY UPDATE SKIP LOCKED)`,
);

/** `isLastUseStale` says that the credential's last use was recorded more than a minute ago, or never. */
export async function findPrincipal(
  db: Queries,
  tokenHash: string,
): Promise<{ principal: Principal; isLastUseStale: boolean } | undefined> {
  const row = await FIND_PRINCIPAL.first(db, { tokenHash });
  if (row === undefined) return undefined;
  const principal = toPrincipal(row);
  return principal && { principal, isLastUseStale: row.isLastUseStale };
}

const FILTER_WORKING_TOKENS = new Statement<{ tokenHashes: string[] }, { tokenHash: string }>(
  'filter-working-tokens',
  `SELECT token_hash AS "tokenHash" FROM credentials
  WHERE token_hash = ANY(@tokenHashes::text[]) AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > now())`,
);

export async function filterWorkingTokens(db: Queries, tokenHashes: string[]): Promise<string[]> {
  return (await FILTER_WORKING_TOKENS.rows(db, { tokenHashes })).map(({ tokenHash }) => tokenHash);
}

export async function recordCredentialUse(db: Queries, id: string): Promise<void> {
  await RECORD_CREDENTIAL_USE.execute(db, { id });
}

/** Lets a credential be checked again by its id: a customer-hosted worker must end when the one it joined with does. */
export async function findTokenHash(db: Queries, credentialId: string): Promise<string | undefined> {
  return (await db.credential.findUnique({ where: { id: credentialId }, select: { tokenHash: true } }))?.tokenHash;
}

function toPrincipal({ credentialId, kind, name, expiresAt, ...row }: PrincipalRow): Principal | undefined {
  const { user, token, orgId, maxRole, grants } = row;
  const credential = { credentialId, kind, name, expiresAt };
  if (user === null) return token === null ? undefined : { ...credential, user, token };

  const isRestricted = orgId !== null || maxRole !== null;
  const capped = (role: Role): Role => (maxRole !== null && isAtLeast(role, maxRole) ? maxRole : role);
  return {
    ...credential,
    isRestricted,
    user: { ...user, operator: user.operator && !isRestricted },
    token: null,
    grants: grants.map((grant) => ({ ...grant, role: capped(grant.role) })),
  };
}
