import type { AttemptEnd, StepRecord } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';
import type { AttemptId } from '../execution/attempt-token';
import type { RunBeforeWrite, WritePlan } from './plan-write';

/** A worker's claim to a run. Both statements take a list of these as JSON, and call each `w`. */
export interface Writer extends AttemptId {
  workerId: string;
}

/**
 * The fence: a write counts only if it names the run's current attempt and comes from that attempt's worker. It compares
 * rows so that PostgreSQL finds the run by its id, and not by searching its worker's runs.
 */
const FENCE = `(r.attempt, r.worker_id) IS NOT DISTINCT FROM (w.attempt, w."workerId")`;

export interface RunToRead extends Writer {
  stepIndexes: number[];
}

type RunAsRead = Required<Omit<RunBeforeWrite, 'workerSharing'>> & { at: number; version: string };

/** PostgreSQL gives a row a new `xmin` whenever it changes, and every change to a run's journal also changes the run. */
export const READ_RUNS_BEFORE_WRITE = new Statement<{ runs: string }, RunAsRead>(
  'read-runs-before-write',
  `
  SELECT w.at, r.*, (SELECT status = 'ready' FROM workers WHERE id = w."workerId") AS "workerIsReady",
    (SELECT coalesce(json_agg(step), '[]') FROM (
      SELECT index, status, position, attempt, cut_off_error AS "cutOffError" FROM steps
      WHERE run_id = w."runId" AND position IS NULL AND status NOT IN ('waiting', 'decided')
      UNION
      SELECT index, status, position, attempt, cut_off_error FROM steps
      WHERE run_id = w."runId" AND index = ANY(w."stepIndexes")) step) AS steps
  FROM json_to_recordset(@runs::json) AS w(at int, "runId" text, attempt int, "workerId" text, "stepIndexes" int[]),
  LATERAL (
    SELECT xmin::text AS version, status, attempt, suspect, coalesce(solo_tools, '{}') AS "soloTools",
      max_sharing AS "maxSharing", own_sharing AS "ownSharing",
      error_code IS NOT DISTINCT FROM 'JOURNAL_TOO_LARGE' AS "isJournalFull",
      step_count > 0 OR experiment_on IS NOT NULL OR retry_of IS NOT NULL OR parent_id IS NOT NULL AS "mustKeepItsCode"
    FROM runs r WHERE id = w."runId" AND ${FENCE} LIMIT 1) r`,
);

/** `at` is a run's place in the list. */
export function readLockedRuns(tx: Queries, runs: readonly RunToRead[]): Promise<RunAsRead[]> {
  return READ_RUNS_BEFORE_WRITE.rows(tx, { runs: JSON.stringify(runs.map((run, at) => ({ ...run, at }))) });
}

export interface PlannedWrite
  extends
    Writer,
    Pick<WritePlan, 'endReason' | 'status' | 'output' | 'mayTakeNewerCode'>,
    Pick<AttemptEnd, 'peakMemoryMib' | 'ownMemoryMib' | 'baseMemoryMib' | 'runsOnWorker' | 'cpuMs' | 'throttledMs'> {
  /** The version of the run that the plan was made from. A plan without one assumed a healthy run. */
  version?: string;
  workerIsReady: boolean;
  steps: StepRecord[];
  /** The run's sharing after the write. It is stored only if `suspect` is set. */
  maxSharing: number | null;
  suspect?: boolean;
  errorCode?: string;
  error?: string;
}

/** The size of a run's journal after a write. */
export interface Journaled {
  runId: string;
  stepCount: number;
  journalBytes: number;
}

/** What the server needs to know after a write that did more than store steps. */
export interface Applied extends Journaled {
  workflow: string;
  statesMemory: boolean;
  /** Its worker leaves runs in the queue for lack of memory. */
  workerIsPassingOver: boolean;
  /** Its parent waits for it. */
  isChild: boolean;
  isParent: boolean;
  /** It counts toward its workflow's concurrency limits. */
  isUnderLimits: boolean;
  warnings: string[];
  childCount: number;
  /** Escalation moved the run to its size after a kill. */
  wasEscalated: boolean;
  /** When the attempt started and ended, in milliseconds, if this write ended it. */
  span: [number, number] | null;
  /** This write ended the attempt, on a worker that has grown at some time. */
  workerHasGrown: boolean;
}

/** A longer result travels beside the JSON of the writes, in which it would be escaped once and parsed three times. */
const MAX_INLINE_RESULT_LENGTH = 512;

export interface WriteParameters {
  writes: string;
  workerIds: string[];
  /** The long results, one after the other. */
  results: Buffer;
}

export function parametersOf(writes: readonly PlannedWrite[]): WriteParameters {
  const results: Buffer[] = [];
  let end = 0;
  const isLong = ({ result = '' }: StepRecord): boolean => result.length > MAX_INLINE_RESULT_LENGTH;
  const setResultApart = (step: StepRecord): object => {
    if (!isLong(step)) return step;
    const result = Buffer.from(step.result ?? '');
    results.push(result);
    end += result.length;
    return { ...step, result: undefined, resultAt: end - result.length, resultBytes: result.length };
  };
  const json = JSON.stringify(
    writes.map((write) => (write.steps.some(isLong) ? { ...write, steps: write.steps.map(setResultApart) } : write)),
  );
  const workerIds = [...new Set(writes.map(({ workerId }) => workerId))];
  return { writes: json, workerIds, results: Buffer.concat(results) };
}

const FIELDS_FOR_STEPS = `"runId" text, attempt int, "workerId" text, version text, "workerIsReady" boolean, steps json, "maxSharing" int`;

const ALL_FIELDS = `${FIELDS_FOR_STEPS}, suspect boolean, "endReason" end_reason, status run_status,
  output text, "errorCode" text, error text, "mayTakeNewerCode" boolean, "peakMemoryMib" int, "baseMemoryMib" int,
  "ownMemoryMib" int, "runsOnWorker" int, "cpuMs" bigint, "throttledMs" bigint`;

/**
 * Locks the runs, in the order of their ids, and keeps the `writes` whose plan still fits its run and its worker. The subquery
 * is left open, for a statement to say whether it waits for a locked run.
 */
const ACCEPTED = `
  SELECT w.* FROM (
    SELECT * FROM writes
    WHERE "workerIsReady" = ("workerId" = ANY(ARRAY(SELECT id FROM workers WHERE id = ANY(@workerIds::text[]) AND status = 'ready')))
    ORDER BY "runId") w,
  LATERAL (
    SELECT FROM runs r WHERE id = w."runId" AND ${FENCE}
      AND CASE WHEN w.version IS NOT NULL THEN r.xmin::text = w.version
        ELSE r.status = 'running' AND NOT r.suspect AND r.solo_tools = '{}' AND r.max_sharing IS NOT DISTINCT FROM w."maxSharing" END
    FOR NO KEY UPDATE`;

/** What a write of the step `old` adds to its journal by way of input. The subquery sees the step as it was before the statement. */
export const NEW_INPUT_BYTES = `CASE WHEN old.input IS NULL THEN 0 ELSE octet_length(old.input)
  - coalesce((SELECT octet_length(input) FROM steps WHERE run_id = old.run_id AND index = old.index), 0) END`;

/** A step that has its result is never written over, so a repeated write changes nothing. Nor does a late one from an earlier try. */
const STORE_STEPS = `
  INSERT INTO steps AS old (run_id, index, attempt, kind, name, input_hash, key, policy, has_check, called_after, input,
    status, position, result, settled_by, started_at, ended_at, tries)
  SELECT w."runId", index, w.attempt, kind, name, "inputHash", key, policy, "hasCheck", "calledAfter", input, s.status, position,
    CASE WHEN position IS NOT NULL
      THEN coalesce(result, convert_from(substr(@results::bytea, "resultAt" + 1, "resultBytes"), 'UTF8')) END,
    CASE WHEN position IS NULL THEN NULL WHEN s.status = 'unknown_outcome' THEN 'policy' WHEN "byCheck" THEN 'check' ELSE 'worker' END::settled_by,
    now() - coalesce("durationMs", 0) * interval '1 ms', CASE WHEN position IS NOT NULL THEN now() END, coalesce(tries, 0)
  FROM accepted w, json_to_recordset(w.steps) AS s(index int, kind step_kind, name text, "inputHash" text, key text,
    policy recovery_policy, "hasCheck" boolean, "calledAfter" int, input text, status step_status, position int,
    result text, "resultAt" int, "resultBytes" int, "byCheck" boolean, "durationMs" int, tries int)
  ON CONFLICT (run_id, index) DO UPDATE SET attempt = excluded.attempt, status = excluded.status, position = excluded.position,
    result = excluded.result, settled_by = excluded.settled_by, ended_at = excluded.ended_at, policy = excluded.policy,
    has_check = excluded.has_check, input = coalesce(old.input, excluded.input)
  WHERE old.position IS NULL AND (excluded.position IS NOT NULL OR excluded.tries >= old.tries)
  RETURNING run_id, index, position IS NOT NULL AS is_settled, ${NEW_INPUT_BYTES} + coalesce(octet_length(result), 0) AS bytes`;

const ADDED = `LATERAL (
  SELECT max(index) + 1 AS step_count, sum(bytes) AS bytes, bool_or(is_settled) AS has_settled FROM stored WHERE run_id = w."runId") added`;

const COUNT_ADDED = `step_count = greatest(r.step_count, added.step_count),
  journal_bytes = r.journal_bytes + coalesce(added.bytes, 0),
  pressure_kills = CASE WHEN added.has_settled THEN 0 ELSE r.pressure_kills END`;

const END_ATTEMPTS = `
  UPDATE attempts a SET ended_at = now(), end_reason = w."endReason", peak_memory_mib = w."peakMemoryMib",
    ended_in_wait = w.status IS NOT DISTINCT FROM 'waiting', own_memory_mib = w."ownMemoryMib", base_memory_mib = w."baseMemoryMib",
    runs_on_worker = w."runsOnWorker", cpu_ms = w."cpuMs", throttled_ms = w."throttledMs"
  FROM accepted w WHERE w."endReason" IS NOT NULL AND a.run_id = w."runId" AND a.number = w.attempt
  RETURNING a.run_id, json_build_array(date_part('epoch', a.started_at) * 1000, date_part('epoch', a.ended_at) * 1000) AS span`;

/**
 * Makes the moves `finish`, `release` and `wait`, and stores steps. It takes at most one write for each run and decides nothing:
 * `planWrite` has. A write that is missing from the result was not applied, and has to be planned again.
 */
const APPLY_ACCEPTED = `
  stored AS (${STORE_STEPS}), ended AS (${END_ATTEMPTS})
  UPDATE runs r SET status = coalesce(w.status, r.status),
    ${COUNT_ADDED},
    suspect = coalesce(w.suspect, r.suspect),
    max_sharing = CASE WHEN w.suspect IS NULL THEN r.max_sharing ELSE w."maxSharing" END,
    worker_id = CASE WHEN w."endReason" IS NULL THEN r.worker_id END,
    artifact_id = CASE WHEN w."mayTakeNewerCode" THEN NULL ELSE r.artifact_id END,
    waiting_since = CASE WHEN w."endReason" = 'planned' THEN now() ELSE r.waiting_since END,
    ended_at = CASE WHEN w."endReason" = 'finished' THEN now() ELSE r.ended_at END,
    output = coalesce(w.output, r.output),
    error = coalesce(w.error, r.error),
    error_code = coalesce(w."errorCode", r.error_code)
  FROM accepted w, ${ADDED}
  WHERE r.id = w."runId"
  RETURNING r.id AS "runId", r.workflow, r.memory_mib IS NOT NULL AS "statesMemory",
    w."workerId" = ANY(ARRAY(SELECT id FROM workers WHERE id = ANY(@workerIds::text[]) AND passing_over_since IS NOT NULL))
      AS "workerIsPassingOver",
    r.step_count AS "stepCount", r.child_count AS "childCount", r.journal_bytes::float8 AS "journalBytes",
    r.parent_step IS NOT NULL AS "isChild", r.child_count > 0 AS "isParent", r.limit_stage IS NOT NULL AS "isUnderLimits",
    coalesce(r.warnings, '{}') AS warnings, r.escalated AND r.incident_id IS NOT NULL AS "wasEscalated",
    w."endReason" IS NOT NULL AND EXISTS (SELECT FROM growths WHERE worker_id = w."workerId" OFFSET 0) AS "workerHasGrown",
    CASE WHEN w."endReason" IS NOT NULL THEN (SELECT span FROM ended WHERE run_id = r.id) END AS span`;

const WRITES = `SELECT * FROM json_to_recordset(@writes::json) AS (${ALL_FIELDS})`;

/** For the batch that all tenants share. It leaves out a run that is locked, so it never waits for one. */
export const APPLY_WRITES = new Statement<WriteParameters, Applied>(
  'apply-writes',
  `WITH writes AS (${WRITES}), accepted AS (${ACCEPTED} SKIP LOCKED) r), ${APPLY_ACCEPTED}`,
);

export const APPLY_WRITES_WHEN_FREE = new Statement<WriteParameters, Applied>(
  'apply-writes-when-free',
  `WITH writes AS (${WRITES}), accepted AS (${ACCEPTED}) r), ${APPLY_ACCEPTED}`,
);

/**
 * As `APPLY_WRITES`, for a batch that only stores steps. In a small batch, most of a statement's time goes to setting it up.
 * This one has fewer parts, and names no column that has a trigger.
 */
export const APPLY_STEPS = new Statement<WriteParameters, Journaled>(
  'apply-steps',
  `WITH writes AS (SELECT * FROM json_to_recordset(@writes::json) AS (${FIELDS_FOR_STEPS})),
    accepted AS (${ACCEPTED} SKIP LOCKED) r), stored AS (${STORE_STEPS})
  UPDATE runs r SET ${COUNT_ADDED} FROM accepted w, ${ADDED} WHERE r.id = w."runId"
  RETURNING r.id AS "runId", r.step_count AS "stepCount", r.journal_bytes::float8 AS "journalBytes"`,
);

export function onlyStoresSteps({ endReason, suspect }: PlannedWrite): boolean {
  return endReason === undefined && suspect === undefined;
}

export function applyLockedWrites(tx: Queries, writes: readonly PlannedWrite[]): Promise<Applied[]> {
  return APPLY_WRITES.rows(tx, parametersOf(writes));
}
