import { type Queries, Statement } from '@berthage/platform';

export interface CallId {
  runId: string;
  index: number;
}

const FIND_RECORDED_CALLS = new Statement<{ calls: string }, CallId>(
  'find-recorded-calls',
  `
  SELECT s.run_id AS "runId", s.index FROM json_to_recordset(@calls::json) AS n("runId" text, index int),
    LATERAL (SELECT run_id, index FROM steps WHERE run_id = n."runId" AND index = n.index LIMIT 1) s`,
);

/** Those of the calls that are in their run's journal already. */
export async function findRecordedCalls(db: Queries, calls: readonly CallId[]): Promise<CallId[]> {
  return calls.length === 0 ? [] : FIND_RECORDED_CALLS.rows(db, { calls: JSON.stringify(calls) });
}

const FORGET_PARENT_ENDS = new Statement(
  'forget-parent-ends',
  `
  DELETE FROM parent_ends WHERE run_id = ANY(ARRAY(
    SELECT run_id FROM parent_ends e
    WHERE NOT EXISTS (SELECT FROM runs WHERE parent_id = e.run_id AND parent_step IS NOT NULL AND (ended_at IS NULL) IS TRUE OFFSET 0)
    FOR UPDATE SKIP LOCKED))`,
);

/** The note of a parent's end stays until none of its children is left to cancel. Says how many it removed. */
export function forgetParentEnds(db: Queries): Promise<number> {
  return FORGET_PARENT_ENDS.execute(db, {});
}

/**
 * SQL for `line`, which has each of the runs as `first` with itself and its ancestors, for as long as those failed or were
 * cancelled. A parent that was cancelled is passed through, since the failure of one further up may have cancelled it.
 */
export const ANCESTOR_LINES = `
  line AS (
    SELECT id AS first, status AS first_status, 0 AS height, id, status, parent_id, parent_step FROM runs WHERE id = ANY(@runIds::text[])
    UNION ALL
    SELECT line.first, line.first_status, line.height + 1, parent.* FROM line, LATERAL (
      SELECT id, status, parent_id, parent_step FROM runs WHERE id = line.parent_id LIMIT 1) parent
    WHERE line.parent_step IS NOT NULL AND parent.status IN ('failed', 'cancelled'))`;

const TOPMOST_FAILED_ANCESTORS = new Statement<{ runIds: readonly string[] }, { id: string }>(
  'topmost-failed-ancestors',
  `
  WITH RECURSIVE ${ANCESTOR_LINES}
  SELECT DISTINCT id FROM (
    SELECT DISTINCT ON (first) id FROM line WHERE height = 0 OR status = 'failed' ORDER BY first, height DESC) topmost
  ORDER BY id`,
);

/**
 * What to retry for these runs, each once. A child that failed its parent is continued by that parent's retry, so the
 * topmost failed ancestor stands for it. Any other run, a detached child too, stands for itself.
 */
export async function topmostFailedAncestors(db: Queries, runIds: readonly string[]): Promise<string[]> {
  return (await TOPMOST_FAILED_ANCESTORS.rows(db, { runIds })).map(({ id }) => id);
}
