import type { Queries } from '@berthage/platform';
import { purgeRuns } from '@berthage/runs';

/** Until then, the cancelled runs of a deleted environment can still be read. */
const KEEP_DELETED_MS = 86_400_000;
const MAX_BATCHES = 50;
const MAX_ROWS = 200;

/** Removes, in bounded batches, what belonged to environments and projects that were deleted a day ago. */
export async function purgeDeleted(db: Queries): Promise<void> {
  const longDeleted = { deletedAt: { lt: new Date(Date.now() - KEEP_DELETED_MS) } };
  let batches = 0;
  for (const environment of await db.environment.findMany({
    where: { ...longDeleted, workers: { none: { runsAtExit: null } } },
    take: MAX_ROWS,
  })) {
    while ((await purgeRuns(db, environment)) > 0) if (++batches === MAX_BATCHES) return;
    await db.workerLog.deleteMany({ where: { environmentId: environment.id } });
    await db.environment.deleteMany({ where: { id: environment.id } });
  }
  for (const { id } of await db.project.findMany({
    where: { ...longDeleted, environments: { none: {} } },
    take: MAX_ROWS,
  })) {
    await db.artifact.deleteMany({ where: { projectId: id }, limit: MAX_BATCHES });
    await db.project.deleteMany({ where: { id, artifacts: { none: {} } } });
  }
}

/** A secret's earlier value is kept only to mask it in the logs of workers that were started with it. */
export async function purgeReplacedSecrets(db: Queries): Promise<void> {
  await db.$executeRaw`
    DELETE FROM secrets s WHERE s.replaced_at < now() - interval '1 min' AND NOT EXISTS (
      SELECT FROM environments e JOIN workers w ON w.environment_id = e.id
      WHERE e.project_id = s.project_id AND e.id = coalesce(s.environment_id, e.id)
        AND (w.exited_at IS NULL OR w.exited_at > now() - interval '1 min')
        AND w.launched_at > s.created_at - interval '1 min' AND w.created_at < s.replaced_at + interval '1 min')`;
}
