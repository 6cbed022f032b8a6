import { findRollbackTarget } from '@berthage/deployments';
import { type Database, isLockBusy, type Queries, Statement } from '@berthage/platform';
import { lockProject } from '@berthage/projects';
import { type Pass, untilNoneLeft } from './batches';

/** Each environment keeps this many of its latest deployments, however old they are. */
const KEPT_DEPLOYMENTS = 10;
const PAGE = 200;

interface EnvironmentRow {
  id: string;
  projectId: string;
  hasOld: boolean;
}

const FIND_OLD_DEPLOYMENTS = new Statement<{ after: string; until: Date }, EnvironmentRow>(
  'find-old-deployments',
  `SELECT id, project_id AS "projectId",
     EXISTS (
       SELECT FROM deployments
       WHERE environment_id = e.id AND ended_at < @until
         AND number <= (SELECT max(number) FROM deployments WHERE environment_id = e.id) - ${KEPT_DEPLOYMENTS}
       OFFSET 0) AS "hasOld"
   FROM environments e WHERE id > @after ORDER BY id LIMIT ${PAGE}`,
);

const REMOVE_OLD_DEPLOYMENTS = new Statement<{ environmentId: string; until: Date; needed: string[] }>(
  'remove-old-deployments',
  `DELETE FROM deployments WHERE id = ANY(ARRAY(
     SELECT id FROM deployments d
     WHERE environment_id = @environmentId AND ended_at < @until AND id <> ALL(@needed::text[])
       AND number <= (SELECT max(number) FROM deployments WHERE environment_id = @environmentId) - ${KEPT_DEPLOYMENTS}
       AND NOT EXISTS (SELECT FROM workers WHERE project_id = d.project_id AND exited_at IS NULL AND deployment_id = d.id)
       -- A rollback stays as long as the code that it left, or a later rollback would go back to that.
       AND NOT EXISTS (
         SELECT FROM deployments
         WHERE artifact_id = d.rolled_back_from AND environment_id = d.environment_id AND number < d.number)
       -- An artifact's last deployment stays, and with it the artifact, while a run is unfinished on it or could be retried on it.
       AND CASE
         WHEN EXISTS (
           SELECT FROM deployments
           WHERE artifact_id = d.artifact_id AND environment_id = d.environment_id AND number > d.number)
         THEN true
         ELSE NOT EXISTS (SELECT FROM runs WHERE ended_at IS NULL AND artifact_id = d.artifact_id)
           AND NOT EXISTS (
             SELECT FROM runs
             WHERE project_id = d.project_id AND status IN ('failed', 'cancelled') AND artifact_id = d.artifact_id)
         END
     ORDER BY number LIMIT ${PAGE}))`,
);

const LOCK_WAIT_MS = 500;

/** Removes rows under a project's lock. A project that stays locked is left for the next pass, so that it holds up no other. */
async function unlessLocked(
  database: Database,
  projectId: string,
  remove: (tx: Queries) => Promise<number>,
): Promise<number> {
  try {
    const options = { owner: 'retention', lockWaitMs: LOCK_WAIT_MS };
    return await database.transaction((tx) => lockProject(tx, projectId).then(() => remove(tx)), options);
  } catch (error) {
    if (isLockBusy(error)) return 0;
    throw error;
  }
}

/**
 * This takes the project's lock, so that no rollback, promotion or experiment chooses a deployment that is being
 * removed.
 */
export async function* removeOldDeployments(database: Database, until: Date): Pass {
  for (let after: string | undefined = ''; after !== undefined;) {
    const environments: EnvironmentRow[] = await FIND_OLD_DEPLOYMENTS.rows(database.queries, { after, until });
    for (const { id: environmentId, projectId } of environments.filter(({ hasOld }) => hasOld)) {
      yield* untilNoneLeft(() =>
        unlessLocked(database, projectId, async (tx) => {
          const needed = await neededDeployments(tx, environmentId);
          return REMOVE_OLD_DEPLOYMENTS.execute(tx, { environmentId, until, needed });
        }),
      );
    }
    after = environments.at(-1)?.id;
    yield 0;
  }
}

/** The newest deployment that is rolling out, the newest active one, the newest stopped one, and the newest that was ever active. */
const NEWEST_DEPLOYMENT_OF_EACH_KIND = new Statement<{ environmentId: string }, { id: string; artifactId: string }>(
  'newest-deployment-of-each-kind',
  `SELECT DISTINCT ON (kind) id, artifact_id AS "artifactId"
   FROM deployments, unnest(ARRAY[
     CASE WHEN status IN ('rolling_out', 'active', 'stopped') THEN status::text END,
     CASE WHEN activated_at IS NOT NULL THEN 'activated' END]) AS kind
   WHERE environment_id = @environmentId AND kind IS NOT NULL
   ORDER BY kind, number DESC`,
);

/**
 * The deployments that the environment runs, takes its size from or would start again, and the rollback target of each.
 */
async function neededDeployments(db: Queries, environmentId: string): Promise<string[]> {
  const current = await NEWEST_DEPLOYMENT_OF_EACH_KIND.rows(db, { environmentId });
  const needed = current.map(({ id }) => id);
  for (const artifactId of new Set(current.map((deployment) => deployment.artifactId))) {
    const target = await findRollbackTarget(db, environmentId, artifactId);
    if (target !== undefined) needed.push(target);
  }
  return needed;
}

/**
 * Artifacts are removed one at a time, since each takes its chunks and installs along. The project's lock keeps a
 * deploy from choosing one meanwhile.
 */
export async function* removeUnusedArtifacts(database: Database, until: Date): Pass {
  const unused = { uploadedAt: { lt: until }, deployments: { none: {} } };
  for (let after: string | undefined = ''; after !== undefined;) {
    const artifacts: { id: string; projectId: string }[] = await database.queries.artifact.findMany({
      where: { id: { gt: after }, ...unused },
      select: { id: true, projectId: true },
      orderBy: { id: 'asc' },
      take: PAGE,
    });
    for (const { id, projectId } of artifacts) {
      yield* untilNoneLeft(() =>
        unlessLocked(
          database,
          projectId,
          async (tx) => (await tx.artifact.deleteMany({ where: { id, ...unused } })).count,
        ),
      );
    }
    after = artifacts.at(-1)?.id;
  }
}
