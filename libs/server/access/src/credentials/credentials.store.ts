import type { Page, PageQuery, PersonalKey, ServiceToken, TokenScope } from '@berthage/contracts';
import { newestFirst, newId, type Prisma, Problem, type Queries, type Rows, toPage } from '@berthage/platform';
import { hashToken, hintOf, newToken } from '../tokens';

const PREFIXES = { personal_key: 'pk', service_token: 'st', session: 'ses' } as const;
const MAX_PER_HOLDER = 500;

export interface ProjectIds {
  orgId: string;
  projectId: string;
}

/** A user as the maker of things in an organization, or in one of its projects. */
export interface Creator {
  createdBy: string;
  orgId: string;
  projectId?: string;
}

type NewCredential = Omit<Prisma.CredentialUncheckedCreateInput, 'id' | 'tokenHash' | 'hint'>;

/** The short-lived tokens that CI jobs get through a trust are left out of lists, where the trust stands for them. */
const LISTED_TOKENS = { kind: 'service_token', trustId: null, revokedAt: null } as const;
const LISTED_KEYS = { kind: 'personal_key', revokedAt: null } as const;

export async function issueCredential(
  tx: Queries,
  fields: NewCredential,
  token = newToken(PREFIXES[fields.kind]),
): Promise<{ row: Rows.Credential; token: string }> {
  const { kind, trustId } = fields;
  if (kind !== 'session' && !trustId && (await countOfSameHolder(tx, fields)) >= MAX_PER_HOLDER)
    throw new Problem('LIMIT_REACHED', `The limit is ${MAX_PER_HOLDER} ${kind.replace('_', ' ')}s. Revoke one first.`);
  const row = await tx.credential.create({
    data: { ...fields, id: newId('crd'), tokenHash: hashToken(token), hint: hintOf(token) },
  });
  return { row, token };
}

/** How many working credentials of this kind the same user, or the same project, already has. */
function countOfSameHolder(db: Queries, { kind, userId, orgId, projectId }: NewCredential): Promise<number> {
  const holder = { userId, projectId, orgId: projectId ? orgId : undefined };
  const unexpired = { OR: [{ expiresAt: null }, { expiresAt: { gt: new Date() } }] };
  return db.credential.count({ where: { kind, trustId: null, revokedAt: null, ...holder, ...unexpired } });
}

export async function listPersonalKeys(db: Queries, userId: string, query: PageQuery): Promise<Page<PersonalKey>> {
  const rows = await db.credential.findMany({
    ...newestFirst(query, { userId, ...LISTED_KEYS }),
    include: { org: true },
  });
  return toPage(
    rows,
    query,
    ({ id }) => id,
    (row) => toPersonalKey(row, row.org?.slug),
  );
}

export function findPersonalKey(db: Queries, userId: string, id: string): Promise<Rows.Credential | null> {
  return db.credential.findFirst({ where: { id, userId, ...LISTED_KEYS } });
}

export async function listServiceTokens(
  db: Queries,
  { orgId, projectId }: ProjectIds,
  query: PageQuery,
): Promise<Page<ServiceToken>> {
  const rows = await db.credential.findMany(newestFirst(query, { orgId, projectId, ...LISTED_TOKENS }));
  return toPage(rows, query, ({ id }) => id, toServiceToken);
}

export async function findServiceToken(db: Queries, projectId: string, id: string): Promise<ServiceToken | null> {
  const row = await db.credential.findFirst({ where: { id, projectId, revokedAt: null } });
  return row && toServiceToken(row);
}

export async function findWorkingTokensCreatedBy(db: Queries, creator: Creator): Promise<ServiceToken[]> {
  const unexpired = { OR: [{ expiresAt: null }, { expiresAt: { gt: new Date() } }] };
  const rows = await db.credential.findMany({
    where: { ...creator, ...LISTED_TOKENS, ...unexpired },
    orderBy: { id: 'asc' },
  });
  return rows.map(toServiceToken);
}

export function revokeCredential(tx: Queries, id: string): Promise<void> {
  return revokeWhere(tx, { id });
}

export function revokeCredentialsOfUser(tx: Queries, userId: string): Promise<void> {
  return revokeWhere(tx, { userId });
}

export function revokeOtherSessions(tx: Queries, userId: string, keptId: string): Promise<void> {
  return revokeWhere(tx, { userId, kind: 'session', id: { not: keptId } });
}

/**
 * Revokes all the credentials that were made for an organization, or only those of one of its projects, environments or
 * trusts.
 */
export function revokeCredentialsIn(
  tx: Queries,
  scope: { orgId: string; projectId?: string; environmentId?: string; trustId?: string },
): Promise<void> {
  return revokeWhere(tx, scope);
}

async function revokeWhere(tx: Queries, where: Prisma.CredentialWhereInput): Promise<void> {
  await tx.credential.updateMany({ where: { ...where, revokedAt: null }, data: { revokedAt: new Date() } });
}

function commonFields({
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
  return { ...commonFields(row), role: row.maxRole, org: org ?? null };
}

export function toServiceToken(row: Rows.Credential): ServiceToken {
  const { projectId, environment, scopes, createdBy } = row;
  return {
    ...commonFields(row),
    projectId: projectId as string,
    environment,
    scopes: scopes as TokenScope[],
    createdBy,
  };
}
