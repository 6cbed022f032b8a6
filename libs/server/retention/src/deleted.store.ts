import { type Queries, Statement } from '@berthage/platform';
import { type Pass, untilNoneLeft } from './batches';
import { removeRunsOf } from './runs.store';

const MAX_PER_PASS = 1000;

const REMOVE_WORKERS_OF_ENVIRONMENT = new Statement<{ environmentId: string; limit: number }>(
  'remove-workers-of-environment',
  `WITH doomed AS (
     SELECT id FROM workers WHERE environment_id = @environmentId LIMIT @limit
   ), attempts_gone AS (
     DELETE FROM attempts WHERE worker_id = ANY(ARRAY(SELECT id FROM doomed))
   )
   DELETE FROM workers WHERE id = ANY(ARRAY(SELECT id FROM doomed))`,
);

/** Removes what belonged to environments, projects and organizations that were deleted before `until`. */
export async function* removeDeleted(db: Queries, until: Date): Pass {
  const longDeleted = { deletedAt: { lt: until } };
  for (const environment of await db.environment.findMany({
    where: { ...longDeleted, workers: { none: { runsAtExit: null } } },
    take: MAX_PER_PASS,
  })) {
    const where = { environmentId: environment.id };
    yield* removeRunsOf(db, environment);
    yield* untilNoneLeft((limit) => db.workerLog.deleteMany({ where, limit }));
    yield* untilNoneLeft((limit) => db.incident.deleteMany({ where, limit }));
    yield* untilNoneLeft((limit) => REMOVE_WORKERS_OF_ENVIRONMENT.execute(db, { ...where, limit }));
    yield* untilNoneLeft(() => db.environment.deleteMany({ where: { id: environment.id } }));
  }
  for (const { id } of await db.project.findMany({
    where: { ...longDeleted, environments: { none: {} } },
    take: MAX_PER_PASS,
  })) {
    yield* untilNoneLeft(() => db.artifact.deleteMany({ where: { projectId: id }, limit: 1 }));
    yield* untilNoneLeft((limit) => db.webhookDelivery.deleteMany({ where: { webhook: { projectId: id } }, limit }));
    yield* untilNoneLeft(() => db.project.deleteMany({ where: { id } }));
  }
  yield* untilNoneLeft((limit) =>
    db.organization.deleteMany({ where: { deletedAt: { not: null }, projects: { none: {} } }, limit }),
  );
}
