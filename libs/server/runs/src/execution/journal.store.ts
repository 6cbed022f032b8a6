import type { JournalPage } from '@berthage/contracts';
import { type HotPath, type Queries, Statement } from '@berthage/platform';
import { attemptToken, type AttemptId } from './attempt-token';

const PAGE_STEPS = 1000;
const PAGE_BYTES = 1024 * 1024;

/** A journal within these bounds goes along with the claim, which spares a run that wakes a request of its own. */
const IS_SHORT = 'step_count <= 50 AND journal_bytes <= 8192 AND carried_calls IS NULL';

/** octet_length reads only a stored value's header, so results beyond the page are never fetched. */
const END_OF_PAGE = `
  SELECT max(position) FILTER (WHERE bytes_before < ${PAGE_BYTES} AND number <= ${PAGE_STEPS}) AS last, max(position) AS seen FROM (
    SELECT position, row_number() OVER in_order AS number, sum(bytes) OVER in_order - bytes AS bytes_before FROM (
      SELECT position, coalesce(octet_length(result), 0) AS bytes FROM steps
      WHERE run_id = r.id AND position > @after::int ORDER BY position LIMIT ${PAGE_STEPS + 1}) next
    WINDOW in_order AS (ORDER BY position)) sized`;

const SETTLED_STEPS = `
  SELECT index, kind, name, input_hash AS "inputHash", key, position, status, result FROM steps
  WHERE run_id = r.id AND position > @after AND position <= page.last ORDER BY position`;

/** A step that a worker left as running when it handed the run over is one that it did not start. */
const UNSETTLED_STEPS = `
  SELECT index, kind, name, input_hash AS "inputHash", key, policy,
    CASE status WHEN 'running' THEN 'interrupted' WHEN 'decided' THEN 'waiting' ELSE status::text END AS status, tries,
    CASE status WHEN 'decided' THEN 0 WHEN 'waiting' THEN date_part('epoch', due_at - now()) * 1000 END AS "dueInMs",
    kind IN ('step', 'tool') AND index = ANY(ARRAY(SELECT DISTINCT unnest(step_indexes) FROM output_pieces WHERE run_id = r.id)) AS "hasEmitted"
  FROM steps WHERE run_id = r.id AND position IS NULL AND NOT page.more`;

/** Each outcome is given once, so one that an earlier attempt recorded is left out. */
const STILL_CARRIED = `
  SELECT value FROM json_array_elements(r.carried_calls::json)
  WHERE NOT page.more AND value->>'key' NOT IN (SELECT key FROM steps WHERE run_id = r.id AND position IS NOT NULL)`;

/** It compares rows so that PostgreSQL finds each run by its id, and not by searching its worker's runs. */
const JOURNAL_PAGES = new Statement<
  { workerId: string; attempts: string; after: number; onlyShort: boolean },
  JournalPage & { runId: string }
>(
  'journal-pages',
  `
  SELECT r.id AS "runId", page.more,
    (SELECT coalesce(json_agg(step), '[]') FROM (${SETTLED_STEPS}) step) AS settled,
    (SELECT coalesce(json_agg(step), '[]') FROM (${UNSETTLED_STEPS}) step) AS unsettled,
    (SELECT coalesce(json_agg(value), '[]') FROM (${STILL_CARRIED}) calls) AS carried
  FROM json_to_recordset(@attempts::json) AS w("runId" text, attempt int), LATERAL (
    SELECT id, carried_calls FROM runs
    WHERE id = w."runId" AND (attempt, worker_id) IS NOT DISTINCT FROM (w.attempt, @workerId::text)
      AND (NOT @onlyShort::boolean OR ${IS_SHORT}) LIMIT 1) r,
    LATERAL (SELECT last, (seen > last) IS TRUE AS more FROM (${END_OF_PAGE}) ends) page`,
);

/**
 * By run: the results after position `after`, a page at a time, and with the last page the steps that have none yet.
 * A stale attempt is left out.
 */
export async function readJournalPages(
  hotPath: HotPath,
  workerId: string,
  attempts: readonly AttemptId[],
  { after = 0, onlyShort = false },
): Promise<Map<string, JournalPage>> {
  const rows = await hotPath.run(JOURNAL_PAGES, { workerId, attempts: JSON.stringify(attempts), after, onlyShort });
  return new Map(rows.map(({ runId, ...page }) => [runId, page]));
}

export async function holdsAttempt(db: Queries, workerId: string, { runId, attempt }: AttemptId): Promise<boolean> {
  return (await db.run.count({ where: { id: runId, attempt, workerId } })) > 0;
}

/** The attempts on a worker whose runs have been cancelled or have timed out. */
export async function attemptsToCancel(db: Queries, workerId: string): Promise<string[]> {
  const runs = await db.run.findMany({
    where: { workerId, endedAt: { not: null } },
    select: { id: true, attempt: true },
    orderBy: { id: 'asc' },
  });
  return runs.map(({ id, attempt }) => attemptToken({ runId: id, attempt }));
}
