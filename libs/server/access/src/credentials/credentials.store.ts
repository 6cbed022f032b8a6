import type { LeftBehind, PersonalKey, ServiceToken, TokenScope, Trust } from '@berthage/contracts';
import { newId, type Prisma, Problem, type Queries, type Rows } from '@berthage/platform';
import { hashToken, hintOf, newToken } from '../tokens';

const PREFIXES = { personal_key: 'pk', service_token: 'st', session: 'ses' } as const;
const MAX_PER_HOLDER = 500;

type NewCredential = Omit<Prisma.CredentialUncheckedCreateInput, 'id' | 'tokenHash' | 'hint'>;

/** Tokens that were exchanged for are left out of lists: their trust stands for them. */
export const LISTED_TOKENS = { kind: 'service_token', trustId: null, revokedAt: null } as const;

export async function issueCredential(
  tx: Queries,
  fields: NewCredential,
  token = newToken(PREFIXES[fields.kind]),
): Promise<{ row: Rows.Credential; token: string }> {
  const { kind, userId, projectId } = fields;
  if (kind !== 'session' && !fields.trustId) {
    const unexpired = { OR: [{ expiresAt: null }, { expiresAt: { gt: new Date() } }] };
    const where = {
      ...LISTED_TOKENS,
      ...unexpired,
      kind,
      userId,
      projectId,
      orgId: projectId ? fields.orgId : undefined,
    };
    if ((await tx.credential.count({ where })) >= MAX_PER_HOLDER)
      throw new Problem(
        'LIMIT_REACHED',
        `The limit is ${MAX_PER_HOLDER} ${kind.replace('_', ' ')}s. Revoke one first.`,
      );
  }
  const row = await tx.credential.create({
    data: { ...fields, id: newId('crd'), tokenHash: hashToken(token), hint: hintOf(token) },
  });
  return { row, token };
}

export async function revokeCredentials(tx: Queries, where: Prisma.CredentialWhereInput): Promise<void> {
  await tx.credential.updateMany({ where: { ...where, revokedAt: null }, data: { revokedAt: new Date() } });
}

/** Ends every way into a project, or into one of its environments, that exists for it alone. */
export async function revokeAccessTo(
  tx: Queries,
  { environmentId, ...project }: { orgId: string; projectId: string; environmentId?: string },
): Promise<void> {
  // Trusts first: that waits for an exchange which is under way, so that its token is revoked too.
  await tx.trust.deleteMany({ where: { ...project, environmentId } });
  await revokeCredentials(tx, { ...project, environmentId });
  if (environmentId !== undefined) return;
  await tx.roleGrant.deleteMany({ where: project });
  await tx.invitation.deleteMany({ where: project });
}

export async function leftBehindBy(
  db: Queries,
  where: { createdBy: string; orgId: string; projectId?: string },
): Promise<LeftBehind> {
  const orderBy = { id: 'asc' } as const;
  return {
    serviceTokens: (await db.credential.findMany({ where: { ...where, ...LISTED_TOKENS }, orderBy })).map(
      toServiceToken,
    ),
    trusts: (await db.trust.findMany({ where, orderBy })).map(toTrust),
  };
}

function toHeld({
  id,
  name,
  hint,
  createdAt,
  expiresAt,
  lastUsedAt,
}: Rows.Credential): Omit<PersonalKey, 'role' | 'org'> {
  return {
    id,
    name,
    hint,
    createdAt: createdAt.toISOString(),
    expiresAt: expiresAt?.toISOString() ?? null,
    lastUsedAt: lastUsedAt?.toISOString() ?? null,
  };
}

export function toPersonalKey(row: Rows.Credential, org: string | undefined): PersonalKey {
  return { ...toHeld(row), role: row.maxRole, org: org ?? null };
}

export function toServiceToken(row: Rows.Credential): ServiceToken {
  const { projectId, environment, scopes, createdBy } = row;
  return { ...toHeld(row), projectId: projectId as string, environment, scopes: scopes as TokenScope[], createdBy };
}

export function toTrust({ orgId, environmentId, claims, scopes, createdAt, ...row }: Rows.Trust): Trust {
  return {
    ...row,
    claims: claims as Trust['claims'],
    scopes: scopes as TokenScope[],
    createdAt: createdAt.toISOString(),
  };
}
