import { type Queries, Statement } from '@berthage/platform';
import { HAS_DEFAULT_TIMEOUT, NO_DEADLINE, PAUSE_TIMEOUT, RESUME_OLD_CODE, RESUMED_DEADLINE } from './run-clocks';

/**
 * The assignments that put the run `r` back in the queue, after a wait, its `startAt` or a resolution. Under concurrency
 * limits it has to get a place first, and its default timeout stands still until it has.
 */
export const MAKE_READY = `
  (status, limit_stage, timeout_left_ms, deadline_at) = (
    SELECT CASE WHEN is_limited THEN 'limited' ELSE 'queued' END::run_status, CASE WHEN is_limited THEN 'key'::limit_stage END,
      CASE WHEN is_limited AND ${HAS_DEFAULT_TIMEOUT} THEN (date_part('epoch', deadline - now()) * 1000)::bigint END,
      CASE WHEN is_limited AND ${HAS_DEFAULT_TIMEOUT} THEN ${NO_DEADLINE} ELSE deadline END
    FROM (
      SELECT EXISTS (SELECT FROM concurrency_limits WHERE environment_id = r.environment_id AND workflow = r.workflow),
        ${RESUMED_DEADLINE} OFFSET 0) AS next(is_limited, deadline)),
  waiting_since = now(), ${RESUME_OLD_CODE}`;

const PAUSE_RUNS = new Statement<{ runs: string }>(
  'pause-runs',
  `
  UPDATE runs r SET ${PAUSE_TIMEOUT}, replay_ms = n."replayMs"
  FROM json_to_recordset(@runs::json) AS n(id text, "replayMs" int) WHERE r.id = n.id`,
);

/** For locked runs that have just left their workers to wait. */
export async function pauseRuns(tx: Queries, runs: readonly { id: string; replayMs?: number }[]): Promise<void> {
  if (runs.length > 0) await PAUSE_RUNS.execute(tx, { runs: JSON.stringify(runs) });
}

export interface RunSchedule {
  id: string;
  isReady: boolean;
  /** When a run that stays `waiting` is to be queued, even if none of its waits ends by then. */
  resumeAtMs: number | null;
  outcomeCount: number;
}

export interface ScheduledRun {
  id: string;
  /** Until its next deadline, by the database's clock. */
  wakeInMs: number | null;
  /** It woke, and needs a place under its workflow's concurrency limits. */
  isLimited: boolean;
}

/** Only a wait for a child has no deadline. */
const PLANNED_RUNS = `
  SELECT n.*, to_timestamp(n."resumeAtMs" / 1000) AS resume_at,
    (SELECT min(due_at) FROM steps WHERE run_id = n.id AND status = 'waiting') AS due_at,
    (SELECT max(index + 0) FROM steps WHERE run_id = n.id AND status = 'waiting' AND due_at IS NOT NULL AND kind = 'signal') AS signal_wait,
    (SELECT true FROM steps WHERE run_id = n.id AND status = 'waiting' AND due_at IS NULL LIMIT 1) AS awaits_child
  FROM json_to_recordset(@runs::json) AS n(id text, "isReady" boolean, "resumeAtMs" float8, "outcomeCount" int)`;

const SET_SCHEDULE = `outcome_count = n."outcomeCount", resume_at = n.resume_at, wake_at = least(n.resume_at, n.due_at)`;

/** Makes the move `wake` for the runs that are ready. A trigger sends `run.waiting` when `announced_wait` changes. */
const SCHEDULE_RUNS = new Statement<{ runs: string }, ScheduledRun>(
  'schedule-runs',
  `
  WITH n AS (${PLANNED_RUNS}), woken AS (
    UPDATE runs r SET ${MAKE_READY}, ${SET_SCHEDULE}, waiting_for = NULL
    FROM n WHERE r.id = n.id AND n."isReady" RETURNING r.id, r.status
  ), others AS (
    UPDATE runs r SET ${SET_SCHEDULE},
      waiting_for = CASE WHEN r.status <> 'waiting' THEN NULL
        WHEN n.signal_wait IS NOT NULL THEN 'signal' WHEN n.awaits_child THEN 'children' ELSE 'time' END::awaited,
      announced_wait = greatest(r.announced_wait, CASE WHEN r.status = 'waiting' THEN n.signal_wait END)
    FROM n WHERE r.id = n.id AND NOT n."isReady"
  )
  SELECT id, date_part('epoch', least(resume_at, due_at) - clock_timestamp()) * 1000 AS "wakeInMs",
    id IN (SELECT id FROM woken WHERE status = 'limited') AS "isLimited"
  FROM n`,
);

/** Call once the outcomes are stored: it works out from the waits that are left when each locked run is next looked at. */
export function scheduleRuns(tx: Queries, runs: readonly RunSchedule[]): Promise<ScheduledRun[]> {
  return SCHEDULE_RUNS.rows(tx, { runs: JSON.stringify(runs) });
}
