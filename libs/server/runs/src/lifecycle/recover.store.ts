import type { RecoveryPolicy, RunError, Size, Verdict } from '@berthage/contracts';
import { type Queries, type Rows, Statement } from '@berthage/platform';
import type { StatusAfter } from './run-lifecycle';

export interface OpenStep {
  index: number;
  name: string;
  policy: RecoveryPolicy | null;
  hasCheck: boolean;
}

/** The fields of a run that its worker's death can change. */
export interface RecoveryState {
  size: Size | null;
  maxSharing: number | null;
  ownSharing: number | null;
  suspect: boolean;
  /** It has gone straight back to the ordinary queue after a shared death, which a run may do once. */
  sentBack: boolean;
  maxOpenSteps: number | null;
  escalated: boolean;
  soloTools: string[];
  oomKills: number;
  otherDeaths: number;
  /** Deaths since a step last finished for which no side worker can find a culprit. The column is `pressure_kills`. */
  deathsWithoutProgress: number;
}

export interface InterruptedRun extends RecoveryState {
  id: string;
  attempt: number;
  /** It was cancelled or timed out, and its worker had not yet let go. */
  hasEnded: boolean;
  isExperiment: boolean;
  incidentId: string | null;
  /** One of its calls is already waiting for a resolution. */
  hasHeldCall: boolean;
  openSteps: OpenStep[];
}

export interface Settlement extends RecoveryState {
  id: string;
  /** An aborted run keeps the status that it has. */
  status: StatusAfter<'recover'> | 'unchanged';
  error: RunError | null;
  charged: boolean;
  ownMemoryMib: number | null;
  steps: { index: number; status: Rows.Step['status']; cutOffError: RunError | null }[];
}

const LOCK_RUNS_OF_WORKER = new Statement<{ workerId: string }>(
  'lock-runs-of-worker',
  'SELECT FROM runs WHERE worker_id = @workerId ORDER BY id FOR NO KEY UPDATE',
);

const INTERRUPTED_RUNS = new Statement<{ workerId: string }, InterruptedRun>(
  'interrupted-runs',
  `
  SELECT r.id, r.size, r.max_sharing AS "maxSharing", r.own_sharing AS "ownSharing", r.suspect, r.escalated,
    r.attempt, r.sent_back AS "sentBack", r.max_open_steps AS "maxOpenSteps",
    coalesce(r.solo_tools, '{}') AS "soloTools", r.oom_kills AS "oomKills", r.other_deaths AS "otherDeaths",
    r.pressure_kills AS "deathsWithoutProgress", r.ended_at IS NOT NULL AS "hasEnded",
    r.experiment_on IS NOT NULL AS "isExperiment", r.incident_id AS "incidentId",
    EXISTS (SELECT FROM steps WHERE run_id = r.id AND position IS NULL AND status = 'held') AS "hasHeldCall",
    (SELECT coalesce(json_agg(json_build_object('index', index, 'name', name, 'policy', policy, 'hasCheck', has_check) ORDER BY index), '[]')
     FROM steps WHERE run_id = r.id AND position IS NULL AND status = 'running' AND attempt = r.attempt) AS "openSteps"
  FROM runs r WHERE r.worker_id = @workerId ORDER BY r.id`,
);

/** Locks first and reads afterwards, so that a write that was in flight is seen whole. */
export async function lockInterruptedRuns(tx: Queries, workerId: string): Promise<InterruptedRun[]> {
  await LOCK_RUNS_OF_WORKER.execute(tx, { workerId });
  return INTERRUPTED_RUNS.rows(tx, { workerId });
}

export interface Death {
  verdict: Verdict;
  peakMemoryMib: number | null;
  incidentId: string | null;
}

/** An unknown outcome is a result, so those steps take the next positions in their run's journal. */
const SETTLE_CUT_OFF_STEPS = new Statement<{ steps: string }>(
  'settle-cut-off-steps',
  `
  UPDATE steps s SET status = n.status, interruptions = s.interruptions + 1, cut_off_error = n."cutOffError", position = n.position,
    settled_by = CASE WHEN n.position IS NOT NULL THEN 'policy'::settled_by END,
    ended_at = CASE WHEN n.position IS NOT NULL THEN now() END
  FROM (
    SELECT *, CASE WHEN status = 'unknown_outcome' THEN (SELECT coalesce(max(position), 0) FROM steps WHERE run_id = id)
      + row_number() OVER (PARTITION BY id, status ORDER BY index) END AS position
    FROM json_to_recordset(@steps::json) AS (id text, index int, status step_status, "cutOffError" text)) n
  WHERE s.run_id = n.id AND s.index = n.index`,
);

/** Makes the move `recover`, and ends the attempts. A run without a new status only loses its worker. */
const RECOVER_RUNS = new Statement<Death & { runs: string; runsOnWorker: number }>(
  'recover-runs',
  `
  WITH recovered AS (
    UPDATE runs r SET status = coalesce(n.status, r.status), worker_id = NULL, waiting_since = now(),
      incident_id = coalesce(@incidentId, r.incident_id),
      error = coalesce(n.error, r.error), error_code = coalesce(n."errorCode", r.error_code),
      ended_at = CASE WHEN n.status = 'failed' THEN now() ELSE r.ended_at END,
      size = n.size, max_sharing = n."maxSharing", own_sharing = n."ownSharing", suspect = n.suspect, escalated = n.escalated,
      sent_back = n."sentBack", max_open_steps = n."maxOpenSteps",
      solo_tools = n."soloTools", oom_kills = n."oomKills", other_deaths = n."otherDeaths", pressure_kills = n."deathsWithoutProgress"
    FROM json_to_recordset(@runs::json) AS n(id text, status run_status, error text, "errorCode" text, charged boolean,
      size jsonb, "maxSharing" int, "ownSharing" int, suspect boolean, escalated boolean, "soloTools" text[], "oomKills" int,
      "otherDeaths" int, "deathsWithoutProgress" int, "sentBack" boolean, "maxOpenSteps" int, "ownMemoryMib" int)
    WHERE r.id = n.id RETURNING r.id, r.attempt, n.charged, n."ownMemoryMib")
  UPDATE attempts a SET ended_at = now(), end_reason = @verdict::end_reason, charged = r.charged,
    peak_memory_mib = @peakMemoryMib::int, own_memory_mib = r."ownMemoryMib", runs_on_worker = @runsOnWorker::int
  FROM recovered r WHERE a.run_id = r.id AND a.number = r.attempt`,
);

/** Ends the attempts, settles their open steps and re-queues or ends the runs. */
export async function applySettlements(tx: Queries, death: Death, settlements: readonly Settlement[]): Promise<void> {
  const asText = (error: RunError | null): string | null => error && JSON.stringify(error);
  const steps = settlements.flatMap(({ id, steps }) =>
    steps.map((step) => ({ ...step, id, cutOffError: asText(step.cutOffError) })),
  );
  await SETTLE_CUT_OFF_STEPS.execute(tx, { steps: JSON.stringify(steps) });

  const runs = settlements.map(({ steps: _, status, error, ...run }) => ({
    ...run,
    status: status === 'unchanged' ? null : status,
    error: asText(error),
    errorCode: error?.code,
  }));
  await RECOVER_RUNS.execute(tx, { ...death, runs: JSON.stringify(runs), runsOnWorker: runs.length });
}
