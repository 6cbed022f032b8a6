import { type Queries, Statement } from '@berthage/platform';
import { PAUSE_TIMEOUT, RESUMED_DEADLINE } from './run-clocks';

// A run of a workflow with concurrency limits is `limited` until it has a place, and only then `queued`. So no claim reads
// through a backlog that it may not take, and none has to count. The run passes two stages on the way:
//
//   limit_stage 'key'    It waits behind the other runs of its key, oldest first.
//   limit_stage 'total'  Its key has room. It waits for room in the workflow's total, with at most a few others of its key.
//   limit_stage 'placed' It counts toward both limits for as long as it is queued or on a worker.
//
// A trigger adds a row to `limit_checks` whenever a run arrives or gives up its place, so only those keys are looked at.

/** One pass moves at most this many runs of a key, and admits at most this many runs. */
const BATCH = 1000;

export interface LimitedWorkflow {
  environmentId: string;
  workflow: string;
}

/** The condition is that of the index `runs_under_limit`. */
const RUNS_UNDER_LIMIT = `
  FROM runs WHERE environment_id = @environmentId AND workflow = @workflow
    AND limit_stage IS NOT NULL AND (status IN ('queued', 'limited') OR worker_id IS NOT NULL)`;

const LIMITS = `
  SELECT min(per_key) AS per_key, min(total) AS total FROM concurrency_limits
  WHERE environment_id = @environmentId AND workflow = @workflow`;

const LOCK_LIMITS = new Statement<LimitedWorkflow>(
  'lock-limits',
  `SELECT FROM pg_advisory_xact_lock(hashtextextended(@environmentId::text || ' ' || @workflow::text, 0))`,
);

/** No key sends more runs on than the total could take, so a key with no limit of its own cannot crowd out the others. */
const PASS_KEY_LIMITS = new Statement<LimitedWorkflow>(
  'pass-key-limits',
  `
  WITH checked AS (
    DELETE FROM limit_checks WHERE environment_id = @environmentId AND workflow = @workflow AND id = ANY(ARRAY(
      SELECT id FROM limit_checks WHERE environment_id = @environmentId AND workflow = @workflow ORDER BY id LIMIT ${BATCH}))
    RETURNING key
  ), keys AS (
    SELECT key, CASE key WHEN '' THEN total ELSE least(per_key, total) END AS places
    FROM (SELECT DISTINCT key FROM checked) checked, (${LIMITS}) limits
  ), room AS (
    SELECT key, CASE WHEN places IS NULL THEN ${BATCH} ELSE least(${BATCH}, greatest(0, places - (
      SELECT count(*) ${RUNS_UNDER_LIMIT} AND limit_stage IN ('total', 'placed') AND coalesce(concurrency_key, '') = key))) END AS runs
    FROM keys
  ), chosen AS (
    SELECT key, id FROM room, LATERAL (
      SELECT id ${RUNS_UNDER_LIMIT} AND limit_stage = 'key' AND coalesce(concurrency_key, '') = key
      ORDER BY id LIMIT room.runs FOR NO KEY UPDATE) oldest
  ), unfinished AS (
    INSERT INTO limit_checks (environment_id, workflow, key)
    SELECT @environmentId, @workflow, key FROM chosen GROUP BY key HAVING count(*) = ${BATCH})
  UPDATE runs SET limit_stage = 'total', waiting_since = now() WHERE id = ANY(ARRAY(SELECT id FROM chosen))`,
);

/** Makes the move `admit`. */
const ADMIT_RUNS = new Statement<LimitedWorkflow>(
  'admit-runs',
  `
  WITH room AS (
    SELECT CASE WHEN total IS NULL THEN ${BATCH} ELSE least(${BATCH}, greatest(0, total - (
      SELECT count(*) ${RUNS_UNDER_LIMIT} AND limit_stage = 'placed'))) END AS runs
    FROM (${LIMITS}) limits
  ), chosen AS (
    SELECT id FROM runs WHERE environment_id = @environmentId AND workflow = @workflow AND status = 'limited' AND limit_stage = 'total'
    ORDER BY waiting_since, id LIMIT (SELECT runs FROM room) FOR NO KEY UPDATE
  ), unfinished AS (
    INSERT INTO limit_checks (environment_id, workflow, key)
    SELECT @environmentId, @workflow, '' FROM chosen HAVING count(*) = ${BATCH})
  UPDATE runs r SET status = 'queued', limit_stage = 'placed', waiting_since = now(), timeout_left_ms = NULL, deadline_at = ${RESUMED_DEADLINE}
  WHERE id = ANY(ARRAY(SELECT id FROM chosen))`,
);

/** Queues the runs that have a place now, and says how many. The lock keeps two servers from giving out the same place. */
export async function admitRuns(tx: Queries, target: LimitedWorkflow): Promise<number> {
  await LOCK_LIMITS.execute(tx, target);
  await PASS_KEY_LIMITS.execute(tx, target);
  return ADMIT_RUNS.execute(tx, target);
}

/** Makes the move `limit`. */
const LIMIT_QUEUED_RUNS = new Statement<LimitedWorkflow>(
  'limit-queued-runs',
  `
  UPDATE runs r SET status = 'limited', limit_stage = 'key', ${PAUSE_TIMEOUT}
  WHERE environment_id = @environmentId AND workflow = @workflow AND ended_at IS NULL
    AND (status = 'queued' OR status = 'limited' AND limit_stage = 'total')
    AND EXISTS (SELECT FROM concurrency_limits WHERE environment_id = @environmentId AND workflow = @workflow)`,
);

const COUNT_RUNNING_RUNS_IN = new Statement<LimitedWorkflow>(
  'count-running-runs-in',
  `
  UPDATE runs SET limit_stage = 'placed'
  WHERE environment_id = @environmentId AND workflow = @workflow AND worker_id IS NOT NULL AND limit_stage IS NULL`,
);

const CHECK_EVERY_KEY = new Statement<LimitedWorkflow>(
  'check-every-key',
  `
  INSERT INTO limit_checks (environment_id, workflow, key)
  SELECT DISTINCT environment_id, workflow, coalesce(concurrency_key, '') ${RUNS_UNDER_LIMIT}`,
);

/** After a workflow's limits have changed, all its runs that are not on a worker line up anew. */
export async function lineUpAgain(tx: Queries, target: LimitedWorkflow): Promise<void> {
  for (const statement of [LOCK_LIMITS, LIMIT_QUEUED_RUNS, COUNT_RUNNING_RUNS_IN, CHECK_EVERY_KEY])
    await statement.execute(tx, target);
}
