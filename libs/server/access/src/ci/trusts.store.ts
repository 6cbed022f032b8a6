import type { Page, PageQuery, TokenScope, Trust } from '@berthage/contracts';
import { newestFirst, Prisma, Problem, type Queries, type Rows, Statement, toPage } from '@berthage/platform';
import { type Creator, issueCredential, type ProjectIds, revokeCredentialsIn } from '../credentials/credentials.store';

const UNIQUE_VIOLATION = 'P2002';

const LOCK_TRUST = new Statement<{ id: string }>('lock-trust', 'SELECT FROM trusts WHERE id = @id FOR SHARE');

type NewTrustRow = Omit<Rows.Trust, 'claims' | 'createdAt'> & Pick<Trust, 'claims'>;

export function findTrustWithOrg(db: Queries, id: string): Promise<(Rows.Trust & { org: Rows.Organization }) | null> {
  return db.trust.findUnique({ where: { id }, include: { org: true } });
}

export async function findTrust(db: Queries, projectId: string, id: string): Promise<Trust | null> {
  const row = await db.trust.findFirst({ where: { id, projectId } });
  return row && toTrust(row);
}

export async function listTrusts(
  db: Queries,
  { orgId, projectId }: ProjectIds,
  query: PageQuery,
): Promise<Page<Trust>> {
  return toPage(await db.trust.findMany(newestFirst(query, { orgId, projectId })), query, ({ id }) => id, toTrust);
}

export async function findTrustsCreatedBy(db: Queries, creator: Creator): Promise<Trust[]> {
  return (await db.trust.findMany({ where: creator, orderBy: { id: 'asc' } })).map(toTrust);
}

export function countTrusts(db: Queries, { orgId, projectId }: ProjectIds): Promise<number> {
  return db.trust.count({ where: { orgId, projectId } });
}

export async function insertTrust(tx: Queries, data: NewTrustRow): Promise<Trust> {
  return toTrust(await tx.trust.create({ data }));
}

/** Deletes a trust, and revokes the tokens that CI jobs got through it. */
export async function deleteTrust(tx: Queries, { orgId, projectId }: ProjectIds, id: string): Promise<void> {
  await tx.trust.delete({ where: { id } });
  await revokeCredentialsIn(tx, { orgId, projectId, trustId: id });
}

/**
 * Locks a trust, so that its deletion waits for the commit and then revokes the token that is issued meanwhile. False
 * if the trust is gone.
 */
export async function lockTrust(tx: Queries, id: string): Promise<boolean> {
  return (await LOCK_TRUST.execute(tx, { id })) > 0;
}

/** `exchangedFor` identifies the job's OIDC token, which buys one service token and no more. */
export async function issueTrustToken(
  tx: Queries,
  trust: Rows.Trust,
  exchangedFor: string,
): Promise<{ row: Rows.Credential; token: string }> {
  const { id: trustId, name, orgId, projectId, environmentId, environment, scopes, createdBy } = trust;
  const rights = { orgId, projectId, environmentId, environment, scopes, createdBy };
  const expiresAt = new Date(Date.now() + trust.tokenLifetimeMs);
  try {
    return await issueCredential(tx, { kind: 'service_token', name, expiresAt, trustId, exchangedFor, ...rights });
  } catch (error) {
    if (!(error instanceof Prisma.PrismaClientKnownRequestError && error.code === UNIQUE_VIOLATION)) throw error;
    throw new Problem('UNAUTHENTICATED', 'This OIDC token has already been exchanged. Ask the issuer for another.');
  }
}

export function toTrust({ orgId, environmentId, claims, scopes, createdAt, ...row }: Rows.Trust): Trust {
  return {
    ...row,
    claims: claims as Trust['claims'],
    scopes: scopes as TokenScope[],
    createdAt: createdAt.toISOString(),
  };
}
