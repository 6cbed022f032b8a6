import { newId, type Prisma, type Queries, type Rows, Statement } from '@berthage/platform';

/** The project as a whole, or one of its environments. */
export interface SecretScope {
  projectId: string;
  /** Null for the project as a whole. */
  environmentId: string | null;
}

/** Identifies one secret. Its earlier values have the same place. */
export interface SecretPlace extends SecretScope {
  name: string;
}

const PROJECT_WIDE_FIRST = { environmentId: { sort: 'asc', nulls: 'first' } } as const;

/**
 * Lists the project's own secrets, with those of one environment or of all. They are sorted by name, and for one name
 * the project's comes first.
 */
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

/** Every secret that is stored for the project as a whole, or for one environment, including replaced values. */
export function findSecretsStoredAt(db: Queries, { projectId, environmentId }: SecretScope): Promise<Rows.Secret[]> {
  return db.secret.findMany({ where: { projectId, environmentId } });
}

/** The current values that apply to an environment: its project's, and then its own. */
export function findSecretsFor(db: Queries, environmentId: string): Promise<Rows.Secret[]> {
  return db.secret.findMany({ where: { ...applyingTo(environmentId), replacedAt: null }, orderBy: PROJECT_WIDE_FIRST });
}

const FIND_SECRET_IDS_TO_MASK = new Statement<{ environmentId: string }, { id: string }>(
  'find-secret-ids-to-mask',
  `SELECT s.id FROM environments e JOIN secrets s ON s.project_id = e.project_id
  WHERE e.id = @environmentId AND (s.environment_id IS NULL OR s.environment_id = e.id)
  ORDER BY s.id`,
  { staysPrepared: true },
);

/** Every value that a worker of the environment may hold, replaced ones included. */
export async function findSecretIdsToMask(db: Queries, environmentId: string): Promise<string[]> {
  return (await FIND_SECRET_IDS_TO_MASK.rows(db, { environmentId })).map(({ id }) => id);
}

export function findSecretsById(db: Queries, ids: string[]): Promise<Rows.Secret[]> {
  return db.secret.findMany({ where: { id: { in: ids } } });
}

export async function insertSecrets(
  tx: Queries,
  secrets: readonly (SecretPlace & { sealed: string; createdBy: string })[],
): Promise<void> {
  await tx.secret.createMany({ data: secrets.map((secret) => ({ id: newId('sec'), ...secret })) });
}

/** Marks the present values as replaced, and returns the names of the secrets that had one. */
export async function markSecretsReplaced(tx: Queries, scope: SecretScope, names: string[]): Promise<string[]> {
  const replaced = await tx.secret.updateManyAndReturn({
    where: { ...scope, name: { in: names }, replacedAt: null },
    data: { replacedAt: new Date() },
    select: { name: true },
  });
  return replaced.map(({ name }) => name);
}

function applyingTo(environmentId: string): Prisma.SecretWhereInput {
  return {
    project: { environments: { some: { id: environmentId } } },
    OR: [{ environmentId: null }, { environmentId }],
  };
}
