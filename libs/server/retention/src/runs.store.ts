// In these statements, `OFFSET 0` keeps each check a lookup by key. Without it the planner may join whole tables.
import { type Queries, Statement } from '@berthage/platform';
import { type IdRange, oldestFirst, type Pass, type BatchResult } from './batches';

const RUNS_PER_BATCH = 2000;
const INCIDENTS_PER_BATCH = 100;
const WORKERS_PER_BATCH = 1000;

/** A run weighs one, and one more for each step and each 8 KiB of its journal. A batch ends early at the maximum. */
const WEIGHT = '1 + step_count::bigint + journal_bytes / 8192';
/** Live output may have a row for every few words, so it weighs one for each 256 bytes. */
const OUTPUT_WEIGHT = '(SELECT coalesce(max(end_offset), 0) / 256 FROM output_pieces WHERE run_id = runs.id)';
const MAX_BATCH_WEIGHT = 20_000;

/**
 * Deletes the runs in `doomed`, and lists them as `gone`. A live worker's latest attempt stays until the worker goes, since
 * its claims count on from that ordinal.
 */
const DELETE_DOOMED_RUNS = `
  steps_gone AS (
    DELETE FROM steps WHERE run_id = ANY(ARRAY(SELECT id FROM doomed))
  ), signals_gone AS (
    DELETE FROM signals WHERE run_id = ANY(ARRAY(SELECT id FROM doomed))
  ), output_gone AS (
    DELETE FROM output_pieces WHERE run_id = ANY(ARRAY(SELECT id FROM doomed))
  ), child_ends_gone AS (
    DELETE FROM child_ends WHERE parent_id = ANY(ARRAY(SELECT id FROM doomed))
  ), inherited_children_gone AS (
    DELETE FROM inherited_children WHERE run_id = ANY(ARRAY(SELECT id FROM doomed))
  ), attempts_gone AS (
    DELETE FROM attempts a
    WHERE run_id = ANY(ARRAY(SELECT id FROM doomed))
      AND (EXISTS (SELECT FROM attempts WHERE worker_id = a.worker_id AND ordinal > a.ordinal OFFSET 0)
        OR NOT EXISTS (SELECT FROM workers WHERE id = a.worker_id AND exited_at IS NULL OFFSET 0))
  ), gone AS (
    DELETE FROM runs WHERE id = ANY(ARRAY(SELECT id FROM doomed)) RETURNING id
  )`;

const REMOVE_OLD_RUNS = new Statement<IdRange & { until: Date }, BatchResult>(
  'remove-old-runs',
  `WITH listed AS (
     SELECT id, ${WEIGHT} + ${OUTPUT_WEIGHT} AS weight FROM runs WHERE id > @after AND id < @before ORDER BY id LIMIT ${RUNS_PER_BATCH}
   ), seen AS (
     SELECT id FROM (SELECT id, sum(weight) OVER (ORDER BY id) - weight AS weight_before FROM listed) weighed
     WHERE weight_before < ${MAX_BATCH_WEIGHT}
   ), doomed AS (
     SELECT id FROM runs r
     WHERE id = ANY(ARRAY(SELECT id FROM seen)) AND ended_at < @until AND worker_id IS NULL
       -- A retry stays as long as the run that it retried, which could otherwise be retried again and repeat its calls.
       AND (retry_of IS NULL OR NOT EXISTS (SELECT FROM runs WHERE id = r.retry_of OFFSET 0))
       -- A child stays as long as its parent, or a retry that has inherited it, since either may need its output or its steps.
       AND (parent_id IS NULL OR NOT EXISTS (SELECT FROM runs WHERE id = r.parent_id OFFSET 0))
       AND NOT EXISTS (SELECT FROM inherited_children WHERE child_id = r.id OFFSET 0)
       -- A run stays while it has an attempt that is not rolled up: neither its worker's cursor nor the watermark covers it.
       AND NOT EXISTS (
         SELECT FROM attempts a
         WHERE a.run_id = r.id
           AND NOT EXISTS (
             SELECT FROM usage_cursors
             WHERE worker_id = a.worker_id AND a.ordinal <= last_ordinal AND a.ordinal <> ALL(open_ordinals) OFFSET 0)
           AND EXISTS (
             SELECT FROM workers
             WHERE id = a.worker_id AND (exited_at IS NULL OR exited_at > (SELECT exited_until FROM usage_watermark)) OFFSET 0)
         OFFSET 0)
     FOR UPDATE SKIP LOCKED
   ), ${DELETE_DOOMED_RUNS}
   SELECT (SELECT max(id) FROM seen) AS last, (SELECT count(*)::int FROM gone) AS removed`,
);

export function removeOldRuns(db: Queries, until: Date): Pass {
  return oldestFirst('run', { until }, (range) => REMOVE_OLD_RUNS.one(db, { ...range, until }));
}

const REMOVE_RUNS_OF_ENVIRONMENT = new Statement<IdRange & { projectId: string; environmentId: string }, BatchResult>(
  'remove-runs-of-environment',
  `WITH listed AS (
     SELECT id, ${WEIGHT} + ${OUTPUT_WEIGHT} AS weight FROM runs
     WHERE project_id = @projectId AND id > @after AND id < @before AND environment_id = @environmentId
     ORDER BY id LIMIT ${RUNS_PER_BATCH}
   ), doomed AS (
     SELECT id FROM (SELECT id, sum(weight) OVER (ORDER BY id) - weight AS weight_before FROM listed) weighed
     WHERE weight_before < ${MAX_BATCH_WEIGHT}
   ), ${DELETE_DOOMED_RUNS}
   SELECT (SELECT max(id) FROM doomed) AS last, (SELECT count(*)::int FROM gone) AS removed`,
);

export function removeRunsOf(db: Queries, { id, projectId }: { id: string; projectId: string }): Pass {
  return oldestFirst('run', { until: new Date() }, (range) =>
    REMOVE_RUNS_OF_ENVIRONMENT.one(db, { projectId, environmentId: id, ...range }),
  );
}

const REMOVE_OLD_INCIDENTS = new Statement<IdRange, BatchResult>(
  'remove-old-incidents',
  `WITH seen AS (
     SELECT id FROM incidents WHERE id > @after AND id < @before ORDER BY id LIMIT ${INCIDENTS_PER_BATCH}
   ), gone AS (
     DELETE FROM incidents i
     WHERE id = ANY(ARRAY(SELECT id FROM seen))
       -- An incident stays as long as any run that it hit.
       AND NOT EXISTS (
         SELECT FROM incident_runs hit
         WHERE incident_id = i.id AND EXISTS (SELECT FROM runs WHERE id = hit.run_id OFFSET 0) OFFSET 0)
     RETURNING id
   )
   SELECT (SELECT max(id) FROM seen) AS last, (SELECT count(*)::int FROM gone) AS removed`,
);

export function removeOldIncidents(db: Queries, until: Date): Pass {
  return oldestFirst('inc', { until }, (range) => REMOVE_OLD_INCIDENTS.one(db, range));
}

const REMOVE_OLD_WORKERS = new Statement<IdRange & { until: Date }, BatchResult>(
  'remove-old-workers',
  `WITH seen AS (
     SELECT id FROM workers WHERE id > @after AND id < @before ORDER BY id LIMIT ${WORKERS_PER_BATCH}
   ), gone AS (
     DELETE FROM workers w
     WHERE id = ANY(ARRAY(SELECT id FROM seen)) AND exited_at < @until AND parked_at IS NULL
       -- A worker stays until its runs are recovered and its time is rolled up.
       AND runs_at_exit IS NOT NULL AND exited_at <= (SELECT exited_until FROM usage_watermark)
       -- It also stays as long as any run that it attempted, since an attempt takes its size and artifact from it.
       AND NOT EXISTS (
         SELECT FROM attempts a
         WHERE worker_id = w.id AND EXISTS (SELECT FROM runs WHERE id = a.run_id OFFSET 0) OFFSET 0)
     RETURNING id
   ), attempts_gone AS (
     DELETE FROM attempts WHERE worker_id = ANY(ARRAY(SELECT id FROM gone))
   )
   SELECT (SELECT max(id) FROM seen) AS last, (SELECT count(*)::int FROM gone) AS removed`,
);

export function removeOldWorkers(db: Queries, until: Date): Pass {
  return oldestFirst('wrk', { until }, (range) => REMOVE_OLD_WORKERS.one(db, { ...range, until }));
}
