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
