import { newId, type NoParameters, type Queries, type Rows, Statement } from '@berthage/platform';
import type pg from 'pg';

const LOCK_PROJECT_KEYS_TABLE = new Statement('lock-project-keys-table', 'LOCK TABLE project_keys IN EXCLUSIVE MODE');

const RESEAL_PROJECT_KEYS = new Statement<{ masterKeyId: string; ids: string[]; sealed: string[] }>(
  'reseal-project-keys',
  `UPDATE project_keys k SET master_key_id = @masterKeyId, sealed = resealed.sealed, retired = true
  FROM unnest(@ids::text[], @sealed::text[]) AS resealed (id, sealed)
  WHERE k.id = resealed.id`,
);

interface MasterKeyUse {
  id: string;
  projects: number;
}

const MASTER_KEYS_IN_USE = new Statement<NoParameters, MasterKeyUse>(
  'master-keys-in-use',
  'SELECT master_key_id AS id, count(DISTINCT project_id)::int AS projects FROM project_keys GROUP BY 1 ORDER BY 1',
);

/** The key that seals a project's new values. */
export function findCurrentProjectKey(
  db: Queries,
  projectId: string,
  masterKeyId: string,
): Promise<Rows.ProjectKey | null> {
  return db.projectKey.findFirst({ where: { projectId, masterKeyId, retired: false } });
}

export function findProjectKeys(db: Queries, projectId: string): Promise<Rows.ProjectKey[]> {
  return db.projectKey.findMany({ where: { projectId } });
}

export function findProjectKeysSealedBy(db: Queries, masterKeyIds: string[]): Promise<Rows.ProjectKey[]> {
  return db.projectKey.findMany({ where: { masterKeyId: { in: masterKeyIds } } });
}

export function insertProjectKey(
  db: Queries,
  key: Pick<Rows.ProjectKey, 'projectId' | 'masterKeyId' | 'sealed'>,
): Promise<Rows.ProjectKey> {
  return db.projectKey.create({ data: { id: newId('key'), ...key } });
}

/** Until the commit, keys can be read but none can be added, so that a rotation misses none. */
export async function lockProjectKeys(tx: Queries): Promise<void> {
  await LOCK_PROJECT_KEYS_TABLE.execute(tx, {});
}

/** Stores the keys as sealed under another master key, and retires them. */
export async function saveResealedKeys(
  tx: Queries,
  masterKeyId: string,
  keys: readonly Pick<Rows.ProjectKey, 'id' | 'sealed'>[],
): Promise<void> {
  await RESEAL_PROJECT_KEYS.execute(tx, {
    masterKeyId,
    ids: keys.map(({ id }) => id),
    sealed: keys.map(({ sealed }) => sealed),
  });
}

export function countProjectsByMasterKey(db: Queries): Promise<MasterKeyUse[]> {
  return MASTER_KEYS_IN_USE.rows(db, {});
}

/** For commands on the host, which have a plain connection to a database that may not be migrated yet. */
export async function findMasterKeyIdsInUse(session: pg.ClientBase): Promise<string[]> {
  return (await MASTER_KEYS_IN_USE.rowsOn(session, {})).map(({ id }) => id);
}
