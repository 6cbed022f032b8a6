import type { RunError } from '@berthage/contracts';
import { type HotPath, type Queries, Statement } from '@berthage/platform';
import { laneOf, type Placement } from '@berthage/workers';
import { CODE_LEFT_AT, NO_DEADLINE } from './run-clocks';
import type { StatusAfter } from './run-lifecycle';

export interface AbortedRun {
  id: string;
  /** Set if a worker still holds the run, and has to be told. */
  workerId: string | null;
  /** Its parent waits for it. */
  isChild: boolean;
  isParent: boolean;
}

interface Ending {
  status: StatusAfter<'abort'>;
  errorCode: string | null;
  error: string | null;
}

const CANCELLED: Ending = { status: 'cancelled', errorCode: null, error: null };

function failedWith(error: RunError): Ending {
  return { status: 'failed', errorCode: error.code, error: JSON.stringify(error) };
}

const UNFINISHED_RUNS = 'SELECT id FROM runs WHERE ended_at IS NULL';

/** Each statement ends one batch. A caller that must end all the runs that match repeats it. */
const A_BATCH = 'LIMIT 5000';

/** For the statements that serve all tenants. A run that is locked is left for the next pass. */
const LOCK_A_FREE_BATCH = `${A_BATCH} FOR NO KEY UPDATE SKIP LOCKED`;

/**
 * Locks the runs in `found` in the order of their ids, as recovery and workers' writes do. A run may have changed while this
 * waited for it, so a statement repeats its condition here.
 */
const LOCKED_IN_ORDER = `
  SELECT id FROM (
    SELECT run.* FROM (SELECT id FROM found ORDER BY id) f, LATERAL (SELECT * FROM runs WHERE id = f.id LIMIT 1 FOR NO KEY UPDATE) run
  ) locked WHERE ended_at IS NULL`;

/** Makes the move `abort` for the runs in `chosen`. */
const ABORT_CHOSEN = `
  UPDATE runs SET status = @status::run_status, ended_at = now(), error_code = @errorCode, error = @error
  WHERE id IN (SELECT id FROM chosen)
  RETURNING id, worker_id AS "workerId", parent_step IS NOT NULL AS "isChild", child_count > 0 AS "isParent"`;

const ABORT_RUN = new Statement<Ending & { id: string }, AbortedRun>(
  'abort-run',
  `WITH chosen AS (${UNFINISHED_RUNS} AND id = @id FOR NO KEY UPDATE) ${ABORT_CHOSEN}`,
);

/** Fails the run with `error`, or else cancels it. */
export function abortRun(db: Queries, id: string, error: RunError | null): Promise<AbortedRun[]> {
  return ABORT_RUN.rows(db, { id, ...(error ? failedWith(error) : CANCELLED) });
}

const ABORT_RUNS = new Statement<Ending & { ids: readonly string[] }, AbortedRun>(
  'abort-runs',
  `WITH found AS (SELECT unnest(@ids::text[]) AS id), chosen AS (${LOCKED_IN_ORDER}) ${ABORT_CHOSEN}`,
);

export function cancelRuns(db: Queries, ids: readonly string[]): Promise<AbortedRun[]> {
  return ABORT_RUNS.rows(db, { ids, ...CANCELLED });
}

const ABORT_ENVIRONMENT_RUNS = new Statement<Ending & { environmentId: string }, AbortedRun>(
  'abort-environment-runs',
  `
  WITH found AS (${UNFINISHED_RUNS} AND environment_id = @environmentId ${A_BATCH}), chosen AS (${LOCKED_IN_ORDER})
  ${ABORT_CHOSEN}`,
);

export function cancelEnvironmentRuns(db: Queries, environmentId: string): Promise<AbortedRun[]> {
  return ABORT_ENVIRONMENT_RUNS.rows(db, { environmentId, ...CANCELLED });
}

/** `IS TRUE` keeps the planner to the index of parents, and off the one of all unfinished runs. */
const ABORT_CHILDREN_OF_ENDED_RUNS = new Statement<Ending, AbortedRun>(
  'abort-children-of-ended-runs',
  `
  WITH chosen AS (
    SELECT child.id FROM (SELECT run_id FROM parent_ends LIMIT 1000) e, LATERAL (
      SELECT id FROM runs WHERE parent_id = e.run_id AND parent_step IS NOT NULL AND (ended_at IS NULL) IS TRUE
      LIMIT 500 FOR NO KEY UPDATE SKIP LOCKED) child
    LIMIT 5000)
  ${ABORT_CHOSEN}`,
);

/** Detached children are spared. One that is locked is left for the next call. */
export function cancelChildrenOfEndedRuns(db: Queries): Promise<AbortedRun[]> {
  return ABORT_CHILDREN_OF_ENDED_RUNS.rows(db, CANCELLED);
}

const ABORT_OVERDUE_RUNS = new Statement<Ending, AbortedRun>(
  'abort-overdue-runs',
  `WITH chosen AS (${UNFINISHED_RUNS} AND deadline_at < now() AND status <> 'held' ${LOCK_A_FREE_BATCH}) ${ABORT_CHOSEN}`,
);

export function failOverdueRuns(hotPath: HotPath, error: RunError): Promise<AbortedRun[]> {
  return hotPath.run(ABORT_OVERDUE_RUNS, failedWith(error));
}

/** It does not ask for `ended_at`, or the planner might read the index of all unfinished runs, the waiting ones included. */
const ABORT_LONG_HELD_RUNS = new Statement<Ending & { holdMs: number }, AbortedRun>(
  'abort-long-held-runs',
  `
  WITH chosen AS (
    SELECT id FROM runs WHERE status = 'held' AND waiting_since < now() - @holdMs::float8 * interval '1 ms' ${LOCK_A_FREE_BATCH})
  ${ABORT_CHOSEN}`,
);

export function failLongHeldRuns(hotPath: HotPath, holdMs: number, error: RunError): Promise<AbortedRun[]> {
  return hotPath.run(ABORT_LONG_HELD_RUNS, { holdMs, ...failedWith(error) });
}

const IS_QUEUED_IN_LANE = `
  environment_id = @environmentId AND status = 'queued' AND waiting_since <= @queuedBefore
  AND run_lane(artifact_id, size, max_sharing) = @lane AND (experiment_on IS NOT NULL OR NOT @onlyExperiments)`;

const ABORT_RUNS_IN_LANE = new Statement<
  Ending & { environmentId: string; lane: string; onlyExperiments: boolean; queuedBefore: Date },
  AbortedRun
>(
  'abort-runs-in-lane',
  `
  WITH found AS (${UNFINISHED_RUNS} AND ${IS_QUEUED_IN_LANE} ${A_BATCH}), chosen AS (${LOCKED_IN_ORDER} AND ${IS_QUEUED_IN_LANE})
  ${ABORT_CHOSEN}`,
);

export function failRunsQueuedFor(
  db: Queries,
  { placement, ...queue }: { environmentId: string; placement: Placement; onlyExperiments: boolean },
  queuedBefore: Date,
  error: RunError,
): Promise<AbortedRun[]> {
  return ABORT_RUNS_IN_LANE.rows(db, { ...queue, lane: laneOf(placement), queuedBefore, ...failedWith(error) });
}

const IS_ON_ARTIFACT = 'environment_id = @environmentId AND artifact_id = @artifactId';

const ABORT_RUNS_ON_ARTIFACT = new Statement<Ending & { environmentId: string; artifactId: string }, AbortedRun>(
  'abort-runs-on-artifact',
  `
  WITH found AS (${UNFINISHED_RUNS} AND ${IS_ON_ARTIFACT} ${A_BATCH}), chosen AS (${LOCKED_IN_ORDER} AND ${IS_ON_ARTIFACT})
  ${ABORT_CHOSEN}`,
);

export function failRunsOnArtifact(
  db: Queries,
  environmentId: string,
  artifactId: string,
  error: RunError,
): Promise<AbortedRun[]> {
  return ABORT_RUNS_ON_ARTIFACT.rows(db, { environmentId, artifactId, ...failedWith(error) });
}

/** A held run needs no worker, so it keeps its chance to be resolved. */
const IS_PAST_OLD_CODE = `
  ${IS_ON_ARTIFACT} AND experiment_on IS NULL AND status NOT IN ('waiting', 'held') AND deadline_at < ${NO_DEADLINE}
  AND (SELECT left_at FROM code) < now() - @graceMs::float8 * interval '1 ms'
  AND coalesce(old_code_since, created_at) < now() - @graceMs::float8 * interval '1 ms'`;

const ABORT_RUNS_PAST_OLD_CODE = new Statement<
  Ending & { environmentId: string; artifactId: string; graceMs: number },
  AbortedRun
>(
  'abort-runs-past-old-code',
  `
  WITH code AS (
    SELECT ${CODE_LEFT_AT} AS left_at FROM (SELECT @environmentId::text AS environment_id, @artifactId::text AS artifact_id) r
  ), found AS (${UNFINISHED_RUNS} AND ${IS_PAST_OLD_CODE} ${A_BATCH}), chosen AS (${LOCKED_IN_ORDER} AND ${IS_PAST_OLD_CODE})
  ${ABORT_CHOSEN}`,
);

/** Fails the runs that have had `graceMs` on an artifact since the environment left it, waits left out. Experiments ask for old code, and are spared. */
export function failRunsPastOldCode(
  db: Queries,
  environmentId: string,
  artifactId: string,
  graceMs: number,
  error: RunError,
): Promise<AbortedRun[]> {
  return ABORT_RUNS_PAST_OLD_CODE.rows(db, { environmentId, artifactId, graceMs, ...failedWith(error) });
}
