// Which runs a bulk action is about.
import type { BulkActionKind, BulkPreview } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';
import { ANCESTOR_LINES } from '../children/children.store';
import {
  type FilterParameters,
  type FilterWithTag,
  IS_RETRIED,
  MATCHES_FILTER,
  TAGGED_RUNS,
} from '../results/run-filter';

export interface Selection extends FilterWithTag {
  action: BulkActionKind;
  /** The time of the request, by the database's clock. */
  asOf: Date;
}

export interface SelectedRun {
  id: string;
  environmentId: string;
}

const IS_SELECTED = `${MATCHES_FILTER} AND r.created_at <= @asOf::timestamptz
  AND (@action::text <> 'cancel' OR r.ended_at IS NULL)
  AND (@action <> 'retry' OR r.status IN ('failed', 'cancelled') AND r.ended_at <= @asOf AND NOT ${IS_RETRIED})`;

/** Only one of the two halves is run. */
const SELECT_RUNS = new Statement<Selection & { after: string; limit: number }, SelectedRun>(
  'select-runs-for-bulk-action',
  `
  SELECT id, environment_id AS "environmentId" FROM (
    (SELECT r.id, r.environment_id FROM runs r
     WHERE @tag::text IS NULL AND r.id > @after::text AND ${IS_SELECTED} ORDER BY r.id LIMIT @limit::int)
    UNION ALL
    (SELECT r.id, r.environment_id FROM ${TAGGED_RUNS} WHERE t.run_id > @after AND ${IS_SELECTED} ORDER BY t.run_id LIMIT @limit)
  ) selected ORDER BY id`,
);

/** Oldest first, so that a parent is cancelled before it can hear of its child's end, and retries queue in their runs' order. */
export function selectRuns(db: Queries, selection: Selection, after: string, limit: number): Promise<SelectedRun[]> {
  return SELECT_RUNS.rows(db, { ...selection, after, limit });
}

const LOCK_MATCHING_RUNS = new Statement<FilterParameters & { runIds: readonly string[] }, { id: string }>(
  'lock-matching-runs',
  `SELECT r.id FROM runs r WHERE r.id = ANY(@runIds::text[]) AND ${MATCHES_FILTER} ORDER BY r.id FOR NO KEY UPDATE`,
);

/** Locks those of the runs that still match, since a status may have changed after they were selected. */
export async function lockMatchingRuns(
  tx: Queries,
  filter: FilterParameters,
  runIds: readonly string[],
): Promise<string[]> {
  return (await LOCK_MATCHING_RUNS.rows(tx, { ...filter, runIds })).map(({ id }) => id);
}

export interface RetryTarget {
  /** The run that was selected. */
  selectedId: string;
  /** The run to retry in its place. Null if that has been retried already. */
  id: string | null;
  isOnWorker: boolean;
}

const FIND_RETRY_TARGETS = new Statement<{ runIds: readonly string[] }, RetryTarget>(
  'find-retry-targets',
  `
  WITH RECURSIVE ${ANCESTOR_LINES}, topmost AS (
    SELECT DISTINCT ON (first) first, id FROM line r
    WHERE status = 'failed' OR first_status = 'cancelled' OR id = ANY(@runIds) OR ${IS_RETRIED}
    ORDER BY first, height DESC)
  SELECT first AS "selectedId", CASE WHEN NOT ${IS_RETRIED} THEN r.id END AS id, r.worker_id IS NOT NULL AS "isOnWorker"
  FROM topmost, LATERAL (SELECT id, worker_id FROM runs WHERE id = topmost.id LIMIT 1) r
  ORDER BY first`,
);

/**
 * A parent's retry continues its children, so the topmost failed ancestor stands for a run. A cancelled ancestor does
 * too if the run was cancelled with it, or if that ancestor is itself selected or has been retried.
 */
export function findRetryTargets(db: Queries, runIds: readonly string[]): Promise<RetryTarget[]> {
  return FIND_RETRY_TARGETS.rows(db, { runIds });
}

const COUNT_BY_WORKFLOW = new Statement<{ runIds: readonly string[] }, BulkPreview['workflows'][number]>(
  'count-runs-by-workflow',
  `
  SELECT (SELECT name FROM environments WHERE id = environment_id) AS environment, workflow, count(*)::int AS count
  FROM runs WHERE id = ANY(@runIds::text[]) GROUP BY environment_id, workflow ORDER BY count DESC, 1, 2 LIMIT 20`,
);

export function countByWorkflow(db: Queries, runIds: readonly string[]): Promise<BulkPreview['workflows']> {
  return COUNT_BY_WORKFLOW.rows(db, { runIds });
}
