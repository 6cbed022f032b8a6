import { countEvents, type Queries, Statement } from '@berthage/platform';
import { ADD_HISTORY, countFailedAndCancelled } from '../history/history.store';
import { ACTIVITY_COLUMNS, PEAK_COLUMNS, TIME_COLUMNS, UNCOUNTED_USAGE, UNCOUNTED_WORKERS } from './uncounted.store';

/**
 * A live worker's time is counted only up to this long ago. The worker may have just exited, and time that has been
 * rolled up cannot be taken back.
 */
const EXIT_COMMITTED_WITHIN_MS = 60_000;

const TRY_LOCK_WATERMARK = new Statement(
  'try-lock-usage-watermark',
  'SELECT FROM usage_watermark FOR UPDATE SKIP LOCKED',
);

const ADD_ACTIVITY = `
  INSERT INTO usage_rollups AS old (${ACTIVITY_COLUMNS})
  SELECT environment_id, hour, workflow, cpu_millis, slots,
    sum(runs), sum(attempts), sum(killed_attempts), sum(first_attempts), sum(queue_ms), max(max_queue_ms), sum(backlog_ms),
    sum(run_ms), sum(tool_ms), sum(step_ms), sum(cpu_measured_ms), sum(cpu_ms), sum(throttled_ms), max(peak_memory_mib),
    sum(saved_worker_ms)
  FROM new_activity GROUP BY environment_id, hour, workflow, cpu_millis, slots
  ON CONFLICT (environment_id, hour, workflow, cpu_millis, slots) DO UPDATE SET
    runs = old.runs + excluded.runs,
    attempts = old.attempts + excluded.attempts,
    killed_attempts = old.killed_attempts + excluded.killed_attempts,
    first_attempts = old.first_attempts + excluded.first_attempts,
    queue_ms = old.queue_ms + excluded.queue_ms,
    max_queue_ms = greatest(old.max_queue_ms, excluded.max_queue_ms),
    backlog_ms = old.backlog_ms + excluded.backlog_ms,
    run_ms = old.run_ms + excluded.run_ms,
    tool_ms = old.tool_ms + excluded.tool_ms,
    step_ms = old.step_ms + excluded.step_ms,
    cpu_measured_ms = old.cpu_measured_ms + excluded.cpu_measured_ms,
    cpu_ms = old.cpu_ms + excluded.cpu_ms,
    throttled_ms = old.throttled_ms + excluded.throttled_ms,
    saved_worker_ms = old.saved_worker_ms + excluded.saved_worker_ms,
    peak_memory_mib = greatest(old.peak_memory_mib, excluded.peak_memory_mib)`;

const ADD_PEAKS = `
  INSERT INTO peak_rollups AS old (${PEAK_COLUMNS})
  SELECT environment_id, hour, workflow, runs_on_worker, killed, bucket_mib,
    sum(attempts), sum(runs), sum(sum_mib), max(max_mib), min(base_mib), bool_and(is_own)
  FROM new_peaks GROUP BY environment_id, hour, workflow, runs_on_worker, killed, bucket_mib
  ON CONFLICT (environment_id, hour, workflow, runs_on_worker, killed, bucket_mib) DO UPDATE SET
    attempts = old.attempts + excluded.attempts,
    runs = old.runs + excluded.runs,
    sum_mib = old.sum_mib + excluded.sum_mib,
    max_mib = greatest(old.max_mib, excluded.max_mib),
    base_mib = least(old.base_mib, excluded.base_mib),
    is_own = old.is_own AND excluded.is_own`;

const ADD_TIME = `
  INSERT INTO worker_rollups AS old (${TIME_COLUMNS})
  SELECT environment_id, hour, size, org_id, project_id, org, project, environment,
    sum(worker_ms), sum(kills), sum(empty_kills)
  FROM new_time GROUP BY environment_id, hour, size, org_id, project_id, org, project, environment
  ON CONFLICT (environment_id, hour, size) DO UPDATE SET
    worker_ms = old.worker_ms + excluded.worker_ms,
    kills = old.kills + excluded.kills,
    empty_kills = old.empty_kills + excluded.empty_kills`;

const MOVE_CURSORS = `
  INSERT INTO usage_cursors (worker_id, counted_until, last_ordinal, open_ordinals, done)
  SELECT id, until, greatest(last_ordinal, highest), coalesce(open, '{}'), done
  FROM worker LEFT JOIN (
    SELECT worker_id, max(ordinal) AS highest, array_agg(ordinal) FILTER (WHERE ended_at IS NULL) AS open
    FROM seen GROUP BY worker_id
  ) progress ON worker_id = id
  ON CONFLICT (worker_id) DO UPDATE SET
    counted_until = excluded.counted_until,
    last_ordinal = excluded.last_ordinal,
    open_ordinals = excluded.open_ordinals,
    done = excluded.done`;

/**
 * A cheap test of whether there is anything to roll up. Planning the roll-up itself takes milliseconds, even with no
 * workers.
 */
const FIND_UNCOUNTED_WORKER = new Statement<{ lagMs: number }>(
  'find-uncounted-worker',
  `SELECT FROM (${UNCOUNTED_WORKERS}) worker LIMIT 1`,
);

/** Adds to the rollups and moves the cursors in one statement, so that everything is counted exactly once. */
const ROLL_UP_USAGE = new Statement<{ lagMs: number }, { completedRuns: number }>(
  'roll-up-usage',
  `WITH worker AS MATERIALIZED (${UNCOUNTED_WORKERS}), ${UNCOUNTED_USAGE},
     activity AS (${ADD_ACTIVITY}), peaks AS (${ADD_PEAKS}), times AS (${ADD_TIME}), history AS (${ADD_HISTORY}),
     cursors AS (${MOVE_CURSORS})
   SELECT count(*)::int AS "completedRuns" FROM ended WHERE is_last AND is_completed`,
);

/**
 * Moves the watermark up to the first exit that is not wholly counted, and drops the cursors behind it. The ten minutes allow
 * for an exit that is committed late, or dated by a clock that is behind.
 */
const MOVE_WATERMARK = new Statement(
  'move-usage-watermark',
  `WITH moved AS (
     UPDATE usage_watermark SET exited_until = greatest(exited_until, least(now() - interval '10 min', (
       SELECT min(w.exited_at) - interval '1 ms'
       FROM workers w LEFT JOIN usage_cursors c ON c.worker_id = w.id
       WHERE w.exited_at > exited_until AND c.done IS NOT TRUE)))
     RETURNING exited_until
   )
   DELETE FROM usage_cursors c WHERE NOT EXISTS (
     SELECT FROM workers w
     WHERE w.id = c.worker_id AND (w.exited_at IS NULL OR w.exited_at > (SELECT exited_until FROM moved)))`,
);

export async function rollUp(tx: Queries): Promise<void> {
  const isOurTurn = (await TRY_LOCK_WATERMARK.execute(tx, {})) > 0;
  if (!isOurTurn) return;
  const lag = { lagMs: EXIT_COMMITTED_WITHIN_MS };
  if ((await FIND_UNCOUNTED_WORKER.execute(tx, lag)) > 0) {
    const { completedRuns } = await ROLL_UP_USAGE.one(tx, lag);
    // Completed runs are counted here, so that the hot path needs no trigger for them.
    await countEvents(tx, 'run_ended', 'completed', completedRuns);
  }
  await countFailedAndCancelled(tx);
  await MOVE_WATERMARK.execute(tx, {});
}
