import type { RunStatus, StepRecord } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';
import type { AttemptId } from './attempt-token';

const REMEMBER_SIZE_DAYS = 7;

export interface WriteRow extends AttemptId {
  workerId: string;
  steps: StepRecord[];
  /** Whether one of these steps asks for the run to be held. */
  holds: boolean;
  outcome?: 'completed' | 'failed' | 'released';
  output?: string;
  errorCode?: string;
  error?: string;
  stepIndex?: number;
  peakMemoryMib?: number;
  baseMemoryMib?: number;
  runsOnWorker?: number;
  cpuMs?: number;
  throttledMs?: number;
}

/** A write that passed the fence, and how the run stands after it. */
export interface Written {
  runId: string;
  environmentId: string;
  status: RunStatus;
  /** Unsafe calls that must not start here. */
  declined: number[] | null;
  settledAStep: boolean;
  suspect: boolean;
  /** Escalation moved it to this size after a kill. */
  foundItsSize: boolean;
  workerIsReady: boolean;
  workerIsForOneRun: boolean;
  /** The run now needs another kind of worker than this one. */
  misplaced: boolean;
  stepCount: number;
  journalBytes: number;
  /** When the attempt started and ended, in milliseconds, if this write ended it. */
  span: [number, number] | null;
}

/** Takes the writes, each run's at most once, and the ids of their workers. A repeated write changes nothing, since a settled step is never written over. */
export const RECORD = new Statement<{ writes: string; workerIds: string[] }, Written>('record', `
    WITH worker AS MATERIALIZED (
      SELECT id AS worker_id, status = 'ready' AS worker_is_ready, (placement->>'maxSharing')::int AS worker_sharing
      FROM workers WHERE id = ANY(@workerIds::text[])
    ), fenced AS (
      SELECT w.*, r.*, k.*
      FROM (
        SELECT * FROM json_to_recordset(@writes::json) AS ("runId" text, attempt int, "workerId" text, steps json, holds boolean,
          outcome text, output text, "errorCode" text, error text, "stepIndex" int, "peakMemoryMib" int,
          "baseMemoryMib" int, "runsOnWorker" int, "cpuMs" bigint, "throttledMs" bigint)
        ORDER BY "runId") w,
      LATERAL (
        SELECT status AS was, ended_at AS was_ended_at, error AS was_error, error_code AS was_error_code, suspect, solo_tools
        FROM runs
        -- The fence. Written as a row, so that the run is found by its id and not among its worker's runs.
        WHERE id = w."runId" AND (attempt, worker_id) IS NOT DISTINCT FROM (w.attempt, w."workerId") FOR NO KEY UPDATE) r,
      LATERAL (SELECT worker_is_ready, worker_sharing FROM worker WHERE worker_id = w."workerId" LIMIT 1) k
    ), step AS (
      SELECT f."runId", f.attempt, s.*,
        CASE WHEN s.status = 'running' AND s.policy IN ('unknown_outcome', 'hold')
            AND (f.was <> 'running' OR NOT f.worker_is_ready
                 OR (f.worker_sharing IS DISTINCT FROM 1 AND (f.suspect OR s.name = ANY(f.solo_tools))))
          THEN NOT EXISTS (SELECT FROM steps WHERE run_id = f."runId" AND index = s.index AND attempt = f.attempt)
          ELSE false END AS declined
      FROM fenced f, json_to_recordset(f.steps) AS s(index int, kind step_kind, name text, "inputHash" text, key text,
        policy recovery_policy, "hasCheck" boolean, "calledAfter" int, input text, status step_status, position int,
        result text, "byCheck" boolean, "durationMs" int)
    ), written AS (
      INSERT INTO steps AS old (run_id, index, attempt, kind, name, input_hash, key, policy, has_check, called_after, input,
        status, position, result, settled_by, started_at, ended_at)
      SELECT "runId", index, attempt, kind, name, "inputHash", key, policy, "hasCheck", "calledAfter", input, status, position, result,
        CASE WHEN position IS NULL THEN NULL WHEN status = 'unknown_outcome' THEN 'policy' WHEN "byCheck" THEN 'check' ELSE 'worker' END::settled_by,
        now() - coalesce("durationMs", 0) * interval '1 ms', CASE WHEN position IS NOT NULL THEN now() END
      FROM step WHERE NOT declined
      ON CONFLICT (run_id, index) DO UPDATE SET attempt = excluded.attempt, status = excluded.status, position = excluded.position,
        result = excluded.result, settled_by = excluded.settled_by, ended_at = excluded.ended_at, policy = excluded.policy,
        has_check = excluded.has_check, input = coalesce(old.input, excluded.input)
      WHERE old.position IS NULL
      RETURNING run_id, index,
        CASE WHEN position IS NOT NULL THEN coalesce(octet_length(input), 0) + coalesce(octet_length(result), 0) END AS settled_bytes
    ), next AS (
      SELECT f.*, added.*,
        CASE WHEN f.was <> 'running' OR f.outcome IS NULL THEN f.was
          WHEN f.outcome <> 'released' THEN f.outcome::run_status
          WHEN f.holds OR EXISTS (SELECT FROM steps WHERE run_id = f."runId" AND position IS NULL AND status = 'held') THEN 'held'
          ELSE 'queued' END AS status,
        f.was = 'running' AND f.outcome IN ('completed', 'failed') AS ends,
        CASE WHEN f."stepIndex" IS NOT NULL THEN
          (SELECT cut_off_error FROM steps WHERE run_id = f."runId" AND index = f."stepIndex" AND status = 'unknown_outcome') END AS escaped
      FROM fenced f, LATERAL (SELECT max(index) + 1 AS step_count, sum(settled_bytes) AS bytes FROM written WHERE run_id = f."runId") added
    ), closed AS (
      UPDATE attempts a SET ended_at = now(), end_reason = CASE WHEN n.ends THEN 'finished' ELSE 'planned' END::end_reason,
        peak_memory_mib = n."peakMemoryMib", base_memory_mib = n."baseMemoryMib", runs_on_worker = n."runsOnWorker",
        cpu_ms = n."cpuMs", throttled_ms = n."throttledMs"
      FROM next n WHERE n.outcome IS NOT NULL AND a.run_id = n."runId" AND a.number = n.attempt
      RETURNING a.run_id, json_build_array(date_part('epoch', a.started_at) * 1000, date_part('epoch', a.ended_at) * 1000) AS span
    )
    UPDATE runs r SET status = n.status,
      step_count = greatest(r.step_count, n.step_count),
      journal_bytes = r.journal_bytes + coalesce(n.bytes, 0),
      pressure_kills = CASE WHEN n.bytes IS NULL THEN r.pressure_kills ELSE 0 END,
      worker_id = CASE WHEN n.outcome IS NULL THEN r.worker_id END,
      waiting_since = CASE WHEN n.outcome = 'released' THEN now() ELSE r.waiting_since END,
      -- A run that is handed back before its first step has not begun, and may take newer code.
      artifact_id = CASE WHEN n.status = 'queued' AND greatest(r.step_count, n.step_count) = 0
        AND r.experiment_on IS NULL AND r.retry_of IS NULL THEN NULL ELSE r.artifact_id END,
      -- What a CHECK ties to the status comes from the locked row too: r may be from before a cancel that we waited for.
      ended_at = CASE WHEN n.ends THEN now() ELSE n.was_ended_at END,
      output = CASE WHEN n.ends THEN n.output ELSE r.output END,
      error = CASE WHEN n.ends THEN coalesce(n.escaped, n.error) ELSE n.was_error END,
      error_code = CASE WHEN n.ends THEN coalesce(n.escaped::json->>'code', n."errorCode") ELSE n.was_error_code END
    FROM next n WHERE r.id = n."runId"
    RETURNING r.id AS "runId", r.environment_id AS "environmentId", r.status::text, r.suspect, r.step_count AS "stepCount",
      r.journal_bytes::float8 AS "journalBytes", n.bytes IS NOT NULL AS "settledAStep", n.worker_is_ready AS "workerIsReady",
      r.escalated AND r.incident_id IS NOT NULL AS "foundItsSize", coalesce(n.worker_sharing = 1, false) AS "workerIsForOneRun",
      r.max_sharing IS DISTINCT FROM n.worker_sharing AS misplaced,
      CASE WHEN n.ends THEN (SELECT span FROM closed WHERE run_id = r.id) END AS span,
      CASE WHEN EXISTS (SELECT FROM step WHERE declined)
        THEN (SELECT array_agg(index) FROM step WHERE declined AND "runId" = r.id) END AS declined`);

/** For a run that wants to make a call which it may make only when alone. */
export async function isolate(db: Queries, { runId, attempt }: AttemptId): Promise<void> {
  await db.run.updateMany({ where: { id: runId, attempt, status: 'running' }, data: { suspect: true, maxSharing: 1 } });
}

/** Clears a suspect at a moment with no step open, when moving it holds nothing up. Says whether it now belongs on another worker. */
export async function clearSuspect(db: Queries, { runId, attempt }: AttemptId): Promise<boolean> {
  const [cleared] = await db.$queryRaw<{ moves: boolean }[]>`
    UPDATE runs r SET suspect = false, max_sharing = r.own_sharing FROM runs before
    WHERE r.id = ${runId} AND before.id = r.id AND r.attempt = ${attempt} AND r.status = 'running'
      AND NOT EXISTS (SELECT FROM steps WHERE run_id = r.id AND position IS NULL)
    RETURNING before.max_sharing IS DISTINCT FROM r.own_sharing AS moves`;
  return cleared?.moves ?? false;
}

/** While a size is remembered, only a larger one replaces it. */
export async function rememberSize(db: Queries, runId: string): Promise<void> {
  await db.$executeRaw`
    INSERT INTO workflow_placements AS old (environment_id, workflow, size, expires_at)
    SELECT environment_id, workflow, size, now() + ${REMEMBER_SIZE_DAYS}::float8 * interval '1 day' FROM runs WHERE id = ${runId} AND size IS NOT NULL
    ON CONFLICT (environment_id, workflow) DO UPDATE SET size = excluded.size, expires_at = excluded.expires_at
    WHERE old.expires_at < now() OR (excluded.size->>'memoryMib')::int >= (old.size->>'memoryMib')::int`;
}
