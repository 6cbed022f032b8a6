import { newId, type Prisma, type Queries, type Rows } from '@berthage/platform';

/** What tells one secret from another. Its replaced values share it. */
export interface SecretPlace {
  projectId: string;
  /** Null for the project as a whole. */
  environmentId: string | null;
  name: string;
}

const PROJECT_WIDE_FIRST = { environmentId: { sort: 'asc', nulls: 'first' } } as const;

/** The project's own secrets, with those of one environment or of all. By name, and within a name the project's first. */
export function listSecrets(
  db: Queries,
  projectId: string,
  environmentId: string | undefined,
): Promise<(Rows.Secret & { environment: Rows.Environment | null })[]> {
  return db.secret.findMany({
    where: {
      projectId,
      replacedAt: null,
      OR: [{ environmentId: null }, { environment: { id: environmentId, deletedAt: null } }],
    },
    include: { environment: true },
    orderBy: [{ name: 'asc' }, PROJECT_WIDE_FIRST],
  });
}

/** All that are stored for the project as a whole, or for one environment, replaced values included. */
export function findSecretsStoredAt(db: Queries, { projectId, environmentId }: SecretPlace): Promise<Rows.Secret[]> {
  return db.secret.findMany({ where: { projectId, environmentId } });
}

/** The current values that apply to an environment: its project's, and then its own. */
export function findSecretsFor(db: Queries, environmentId: string): Promise<Rows.Secret[]> {
  return db.secret.findMany({ where: { ...applyingTo(environmentId), replacedAt: null }, orderBy: PROJECT_WIDE_FIRST });
}

/** Every value that a worker of the environment may hold, replaced ones included. */
export async function findSecretIdsToMask(db: Queries, environmentId: string): Promise<string[]> {
  const rows = await db.secret.findMany({
    where: applyingTo(environmentId),
    select: { id: true },
    orderBy: { id: 'asc' },
  });
  return rows.map(({ id }) => id);
}

export function findSecretsById(db: Queries, ids: string[]): Promise<Rows.Secret[]> {
  return db.secret.findMany({ where: { id: { in: ids } } });
}

export async function insertSecret(
  tx: Queries,
  secret: SecretPlace & { sealed: string; createdBy: string },
): Promise<void> {
  await tx.secret.create({ data: { id: newId('sec'), ...secret } });
}

/** False if the secret had no value. */
export async function markSecretReplaced(tx: Queries, place: SecretPlace): Promise<boolean> {
  const { count } = await tx.secret.updateMany({
    where: { ...place, replacedAt: null },
    data: { replacedAt: new Date() },
  });
  return count > 0;
}

function applyingTo(environmentId: string): Prisma.SecretWhereInput {
  return {
    project: { environments: { some: { id: environmentId } } },
    OR: [{ environmentId: null }, { environmentId }],
  };
}
