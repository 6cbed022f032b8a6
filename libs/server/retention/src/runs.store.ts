import { Prisma, type Queries } from '@berthage/platform';
import { BATCH_ROWS, oldestFirst, type Pass, type Stretch } from './batches';

const RUNS_PER_BATCH = 2000;
/** A batch ends early at this many rows, counting each 8 KiB of a journal as one. */
const MAX_BATCH_WEIGHT = 20_000;

const WEIGHT = Prisma.sql`1 + step_count + journal_bytes / 8192`;

/** `runs` must give each run's id and weight, in the order of ids. */
const withinWeight = (runs: Prisma.Sql): Prisma.Sql => Prisma.sql`
  SELECT id FROM (SELECT id, sum(weight) OVER (ORDER BY id) - weight AS before FROM (${runs}) listed) weighed
  WHERE before < ${MAX_BATCH_WEIGHT}`;

/**
 * Removes the runs in `doomed`. A live worker's latest attempt stays until the worker goes, since its claims count on from
 * that ordinal.
 */
const REMOVE_DOOMED = Prisma.sql`
  steps_gone AS (DELETE FROM steps WHERE run_id = ANY(ARRAY(SELECT id FROM doomed))),
  attempts_gone AS (
    DELETE FROM attempts a WHERE run_id = ANY(ARRAY(SELECT id FROM doomed)) AND (
      EXISTS (SELECT FROM attempts WHERE worker_id = a.worker_id AND ordinal > a.ordinal OFFSET 0)
      OR NOT EXISTS (SELECT FROM workers WHERE id = a.worker_id AND exited_at IS NULL OFFSET 0))),
  gone AS (DELETE FROM runs WHERE id = ANY(ARRAY(SELECT id FROM doomed)) RETURNING id)`;

/**
 * A run stays while a worker holds it or its usage is not rolled up. A retry stays as long as its forerunner, which could
 * otherwise be retried a second time and repeat its calls. `OFFSET 0` keeps each check a lookup by key.
 */
export function removeOldRuns(db: Queries, until: Date): Pass {
  return oldestFirst(
    'run',
    { until },
    (after, before) => db.$queryRaw<Stretch[]>`
        WITH seen AS (${withinWeight(Prisma.sql`
          SELECT id, ${WEIGHT} AS weight FROM runs WHERE id > ${after} AND id < ${before} ORDER BY id LIMIT ${RUNS_PER_BATCH}`)}
        ), doomed AS (
          SELECT id FROM runs r WHERE id = ANY(ARRAY(SELECT id FROM seen)) AND ended_at < ${until} AND worker_id IS NULL
            AND (retry_of IS NULL OR NOT EXISTS (SELECT FROM runs WHERE id = r.retry_of OFFSET 0))
            AND NOT EXISTS (
              SELECT FROM attempts a WHERE a.run_id = r.id
                AND NOT EXISTS (
                  SELECT FROM usage_cursors
                  WHERE worker_id = a.worker_id AND a.ordinal <= last_ordinal AND a.ordinal <> ALL(open_ordinals) OFFSET 0)
                AND EXISTS (
                  SELECT FROM workers WHERE id = a.worker_id
                    AND (exited_at IS NULL OR exited_at > (SELECT exited_until FROM usage_watermark)) OFFSET 0)
              OFFSET 0)
          FOR UPDATE SKIP LOCKED
        ), ${REMOVE_DOOMED}
        SELECT (SELECT max(id) FROM seen) AS last, (SELECT count(*)::int FROM gone) AS removed`,
  );
}

export function removeRunsOf(db: Queries, { id, projectId }: { id: string; projectId: string }): Pass {
  return oldestFirst(
    'run',
    { until: new Date() },
    (after) => db.$queryRaw<Stretch[]>`
      WITH doomed AS (${withinWeight(Prisma.sql`
        SELECT id, ${WEIGHT} AS weight FROM runs WHERE project_id = ${projectId} AND id > ${after} AND environment_id = ${id}
        ORDER BY id LIMIT ${RUNS_PER_BATCH}`)}
      ), ${REMOVE_DOOMED}
      SELECT (SELECT max(id) FROM doomed) AS last, (SELECT count(*)::int FROM gone) AS removed`,
  );
}

/** An incident stays as long as any run that it hit. */
export function removeOldIncidents(db: Queries, until: Date): Pass {
  return oldestFirst(
    'inc',
    { until },
    (after, before) => db.$queryRaw<Stretch[]>`
      WITH seen AS (SELECT id FROM incidents WHERE id > ${after} AND id < ${before} ORDER BY id LIMIT 100),
      gone AS (
        DELETE FROM incidents i WHERE id = ANY(ARRAY(SELECT id FROM seen)) AND NOT EXISTS (
          SELECT FROM incident_runs hit WHERE incident_id = i.id AND EXISTS (SELECT FROM runs WHERE id = hit.run_id OFFSET 0) OFFSET 0)
        RETURNING id)
      SELECT (SELECT max(id) FROM seen) AS last, (SELECT count(*)::int FROM gone) AS removed`,
  );
}

/** A worker stays until its time is rolled up, and as long as a run whose attempt takes its size and artifact from it. */
export function removeOldWorkers(db: Queries, until: Date): Pass {
  return oldestFirst(
    'wrk',
    { until },
    (after, before) => db.$queryRaw<Stretch[]>`
      WITH seen AS (SELECT id FROM workers WHERE id > ${after} AND id < ${before} ORDER BY id LIMIT ${BATCH_ROWS / 5}),
      gone AS (
        DELETE FROM workers w WHERE id = ANY(ARRAY(SELECT id FROM seen))
          AND exited_at < ${until} AND exited_at <= (SELECT exited_until FROM usage_watermark)
          AND runs_at_exit IS NOT NULL AND parked_at IS NULL
          AND NOT EXISTS (
            SELECT FROM attempts a WHERE worker_id = w.id AND EXISTS (SELECT FROM runs WHERE id = a.run_id OFFSET 0) OFFSET 0)
        RETURNING id),
      attempts_gone AS (DELETE FROM attempts WHERE worker_id = ANY(ARRAY(SELECT id FROM gone)))
      SELECT (SELECT max(id) FROM seen) AS last, (SELECT count(*)::int FROM gone) AS removed`,
  );
}
