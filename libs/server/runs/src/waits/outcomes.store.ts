import type { WaitOutcome } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';
import type { StoredOutcome, WaitsState } from './plan-outcomes';

const CHILD_ENDS_PER_LOOK = 2000;
const PAGE_OUTCOMES = 1000;
const PAGE_BYTES = 1024 * 1024;

const WAITING_STEPS = `FROM steps WHERE run_id = r.id AND status = 'waiting'`;

/** The notes of children's ends are removed as they are read, also those for a run that has ended. */
const TAKE_CHILD_ENDS = `
  DELETE FROM child_ends e
  USING unnest(@runIds::text[]) AS run(id), LATERAL (
    SELECT parent_step FROM child_ends WHERE parent_id = run.id LIMIT ${CHILD_ENDS_PER_LOOK}) note
  WHERE e.parent_id = run.id AND e.parent_step = note.parent_step
  RETURNING e.*`;

const ENDED_CHILDREN = `
  SELECT e.parent_step AS index, c.* FROM taken e,
    LATERAL (
      SELECT id, workflow, status, error, date_part('epoch', ended_at) * 1000 AS "atMs" FROM runs WHERE id = e.child_id LIMIT 1) c,
    LATERAL (SELECT status FROM steps WHERE run_id = e.parent_id AND index = e.parent_step LIMIT 1) wait
  WHERE e.parent_id = r.id AND wait.status = 'waiting'`;

const LOAD_WAITS = new Statement<{ runIds: readonly string[] }, WaitsState>(
  'load-waits',
  `
  WITH taken AS (${TAKE_CHILD_ENDS})
  SELECT r.id, r.environment_id AS "environmentId", r.status, date_part('epoch', now()) * 1000 AS "nowMs",
    date_part('epoch', r.waiting_since) * 1000 AS "waitingSinceMs", date_part('epoch', r.resume_at) * 1000 AS "resumeAtMs",
    r.replay_ms AS "replayMs", r.step_count AS "stepCount", r.outcome_count AS "outcomeCount",
    (SELECT coalesce(max(position), 0) FROM steps WHERE run_id = r.id) AS "lastPosition",
    EXISTS (SELECT ${WAITING_STEPS} OFFSET 0) AS "hasOpenWaits",
    EXISTS (SELECT ${WAITING_STEPS} AND due_at IS NULL AND index NOT IN (SELECT parent_step FROM taken WHERE parent_id = r.id) OFFSET 0)
      AS "awaitsMoreChildren",
    (SELECT coalesce(json_agg(json_build_object('index', index, 'kind', kind) ORDER BY outcome_number), '[]')
     FROM steps WHERE run_id = r.id AND status = 'decided' AND r.worker_id IS NULL) AS decided,
    (SELECT coalesce(json_agg(wait ORDER BY index), '[]') FROM (
      SELECT index, kind, date_part('epoch', due_at) * 1000 AS "atMs" ${WAITING_STEPS} AND due_at <= now()) wait) AS due,
    (SELECT coalesce(json_agg(wait ORDER BY index), '[]') FROM (
      SELECT index, name, key, date_part('epoch', started_at) * 1000 AS "sinceMs", date_part('epoch', due_at) * 1000 AS "dueAtMs"
      ${WAITING_STEPS} AND due_at IS NOT NULL AND kind = 'signal' AND name = ANY(unread.names)) wait) AS listening,
    unread.signals AS unread,
    (SELECT coalesce(json_agg(child ORDER BY index), '[]') FROM (${ENDED_CHILDREN}) child) AS "endedChildren"
  FROM unnest(@runIds::text[]) AS wanted(id), LATERAL (SELECT * FROM runs WHERE id = wanted.id LIMIT 1) r, LATERAL (
    SELECT array_agg(DISTINCT name) AS names, coalesce(json_agg(signal ORDER BY number), '[]') AS signals FROM (
      SELECT number, name, for_key AS "forKey", date_part('epoch', created_at) * 1000 AS "atMs"
      FROM signals WHERE run_id = r.id AND taken_by IS NULL) signal) unread
  WHERE r.ended_at IS NULL`,
);

/** The runs must have been locked by an earlier statement, so that this one sees all that was committed before the locks. */
export function loadWaits(tx: Queries, runIds: readonly string[]): Promise<WaitsState[]> {
  return LOAD_WAITS.rows(tx, { runIds });
}

/** Payloads are copied from row to row, and never pass through the server. */
const STORE_OUTCOMES = new Statement<{ outcomes: string }>(
  'store-outcomes',
  `
  WITH n AS (
    SELECT *, CASE WHEN error IS NOT NULL THEN 'failed' WHEN signal IS NOT NULL OR "outputOf" IS NOT NULL THEN 'completed' END::step_status AS outcome
    FROM json_to_recordset(@outcomes::json) AS ("runId" text, index int, number int, position int, signal int, "outputOf" text, error text)
  ), taken AS (
    UPDATE signals s SET taken_by = n.index FROM n WHERE s.run_id = n."runId" AND s.number = n.signal
  ), stored AS (
    UPDATE steps s SET outcome = coalesce(n.outcome, s.outcome), outcome_number = n.number, position = n.position,
      status = CASE WHEN n.number IS NOT NULL THEN 'decided' WHEN n.position IS NULL THEN 'interrupted' ELSE coalesce(n.outcome, s.outcome) END,
      ended_at = CASE WHEN n.position IS NOT NULL THEN now() END,
      result = CASE WHEN n.signal IS NOT NULL THEN (SELECT value FROM signals WHERE run_id = n."runId" AND number = n.signal)
        WHEN n."outputOf" IS NOT NULL THEN (SELECT output FROM runs WHERE id = n."outputOf")
        ELSE coalesce(n.error, s.result) END
    FROM n WHERE s.run_id = n."runId" AND s.index = n.index
    RETURNING s.run_id, CASE WHEN s.position IS NOT NULL THEN octet_length(s.result) END AS bytes)
  UPDATE runs r SET journal_bytes = r.journal_bytes + added.bytes
  FROM (SELECT run_id, sum(bytes) AS bytes FROM stored GROUP BY run_id) added WHERE r.id = added.run_id AND added.bytes > 0`,
);

export async function storeOutcomes(tx: Queries, outcomes: readonly StoredOutcome[]): Promise<void> {
  if (outcomes.length > 0) await STORE_OUTCOMES.execute(tx, { outcomes: JSON.stringify(outcomes) });
}

const OUTCOMES_PAGE = new Statement<{ runId: string; after: number }, WaitOutcome>(
  'outcomes-page',
  `
  SELECT number /* not null */, index, status, result FROM (
    SELECT outcome_number AS number, index, coalesce(outcome::text, 'due') AS status, result,
      sum(coalesce(octet_length(result), 0)) OVER (ORDER BY outcome_number) - coalesce(octet_length(result), 0) AS bytes_before
    FROM steps WHERE run_id = @runId AND status = 'decided' AND outcome_number > @after) sized
  WHERE bytes_before < ${PAGE_BYTES} ORDER BY number LIMIT ${PAGE_OUTCOMES}`,
);

/** The outcomes that are kept for the run's worker, in the order in which they were decided. */
export function readOutcomes(db: Queries, runId: string, after: number): Promise<WaitOutcome[]> {
  return OUTCOMES_PAGE.rows(db, { runId, after });
}
