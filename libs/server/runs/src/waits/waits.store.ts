import { MAX_WAIT_MS, type StepRecord } from '@berthage/contracts';
import { type Queries, type Rows, Statement } from '@berthage/platform';
import { NEW_INPUT_BYTES, type Writer } from '../lifecycle/record.store';

export type WritingRun = Pick<
  Rows.Run,
  | 'id'
  | 'attempt'
  | 'status'
  | 'artifactId'
  | 'size'
  | 'experimentOn'
  | 'createdBy'
  | 'retryOf'
  | 'depth'
  | 'childCount'
  | 'stepCount'
>;

const LOCK_RUNS_OF_WRITERS = new Statement<{ writers: string }, WritingRun>(
  'lock-runs-of-writers',
  `
  SELECT r.* FROM (
    SELECT * FROM json_to_recordset(@writers::json) AS ("runId" text, attempt int, "workerId" text) ORDER BY "runId") w,
  LATERAL (
    SELECT id, attempt, status, artifact_id AS "artifactId", size, experiment_on AS "experimentOn", created_by AS "createdBy",
      retry_of AS "retryOf", depth, child_count AS "childCount", step_count AS "stepCount"
    FROM runs WHERE id = w."runId" AND (attempt, worker_id) IS NOT DISTINCT FROM (w.attempt, w."workerId")
    FOR NO KEY UPDATE) r`,
);

/** Locks in the order of the ids, as every write does, and leaves out the runs whose writer is stale. */
export function lockRunsOfWriters(tx: Queries, writers: readonly Writer[]): Promise<WritingRun[]> {
  return LOCK_RUNS_OF_WRITERS.rows(tx, { writers: JSON.stringify(writers) });
}

/**
 * A wait with neither `waitMs` nor `waitUntilMs` has no deadline. `outcome` and `result` are what it ends with at its
 * deadline.
 */
export interface NewWait extends Omit<StepRecord, 'status' | 'child'> {
  runId: string;
  attempt: number;
  outcome?: 'completed' | 'failed';
  childId?: string;
}

/** Deadlines are stored in milliseconds. Rounded up, a wait of 0 ms would not be due in its own transaction. */
const NOW = `date_trunc('milliseconds', now())`;

/** A repeated write leaves the deadline as it was fixed. Only a step that has had another try gets a new one. */
const STORE_WAITS = new Statement<{ waits: string }>(
  'store-waits',
  `
  WITH stored AS (
    INSERT INTO steps AS old (run_id, index, attempt, kind, name, input_hash, key, policy, has_check, called_after, input,
      status, outcome, result, tries, child_id, due_at)
    SELECT "runId", index, attempt, kind, name, "inputHash", key, policy, "hasCheck", "calledAfter", input,
      'waiting', outcome, result, coalesce(tries, 0), "childId",
      CASE WHEN "waitUntilMs" IS NULL THEN ${NOW} + "waitMs" * interval '1 ms'
        ELSE least(greatest(${NOW}, to_timestamp("waitUntilMs" / 1000)), now() + ${MAX_WAIT_MS} * interval '1 ms') END
    FROM json_to_recordset(@waits::json) AS n("runId" text, index int, attempt int, kind step_kind, name text, "inputHash" text,
      key text, policy recovery_policy, "hasCheck" boolean, "calledAfter" int, input text, outcome step_status, result text,
      tries int, "childId" text, "waitMs" float8, "waitUntilMs" float8)
    ON CONFLICT (run_id, index) DO UPDATE SET attempt = excluded.attempt, status = 'waiting', tries = excluded.tries,
      due_at = excluded.due_at, input = coalesce(old.input, excluded.input)
    WHERE old.position IS NULL AND excluded.tries > old.tries
    RETURNING run_id, index, kind, ${NEW_INPUT_BYTES} AS bytes)
  UPDATE runs r SET has_waits = true, step_count = greatest(r.step_count, added.step_count), child_count = r.child_count + added.children,
    journal_bytes = r.journal_bytes + added.bytes
  FROM (
    SELECT run_id, max(index) + 1 AS step_count, count(*) FILTER (WHERE kind = 'child') AS children, sum(bytes) AS bytes
    FROM stored GROUP BY run_id) added
  WHERE r.id = added.run_id`,
);

export async function storeWaits(tx: Queries, waits: readonly NewWait[]): Promise<void> {
  if (waits.length > 0) await STORE_WAITS.execute(tx, { waits: JSON.stringify(waits) });
}
