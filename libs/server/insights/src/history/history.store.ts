import type { HistoryFigures } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';
import type { Span } from '../usage/window';

const MAX_ENDS_PER_PASS = 50_000;

/**
 * A part of the statement that rolls up usage, whose WITH queries `ended` and `worker` it reads. Counting completed
 * runs here keeps that cost off the hot path.
 */
export const ADD_HISTORY = `
  INSERT INTO history_rollups AS old (environment_id, minute, completed, kills, measured_attempts, sum_mib, peak_mib)
  SELECT environment_id, date_bin('1 min', at, 'epoch'),
    sum(completed), sum(kills), count(need_mib), coalesce(sum(need_mib), 0), max(need_mib)
  FROM (
    SELECT environment_id, ended_at AS at, (is_last AND is_completed)::int AS completed, 0 AS kills, need_mib FROM ended
    UNION ALL
    SELECT environment_id, until, 0, 1, NULL FROM worker WHERE done AND killed) event
  GROUP BY 1, 2
  ON CONFLICT (environment_id, minute) DO UPDATE SET
    completed = old.completed + excluded.completed,
    kills = old.kills + excluded.kills,
    measured_attempts = old.measured_attempts + excluded.measured_attempts,
    sum_mib = old.sum_mib + excluded.sum_mib,
    peak_mib = greatest(old.peak_mib, excluded.peak_mib)`;

/**
 * Moves the failures and cancels that a trigger has noted into the history. The trigger only appends, because runs that
 * fail together would wait for each other if it updated the minute's row.
 */
const COUNT_ENDS = new Statement(
  'count-ends-in-history',
  `WITH taken AS (
     DELETE FROM uncounted_ends WHERE id = ANY(ARRAY(SELECT id FROM uncounted_ends ORDER BY id LIMIT ${MAX_ENDS_PER_PASS}))
     RETURNING environment_id, status, ended_at)
   INSERT INTO history_rollups AS old (environment_id, minute, failed, cancelled)
   SELECT environment_id, date_bin('1 min', ended_at, 'epoch'),
     count(*) FILTER (WHERE status = 'failed'), count(*) FILTER (WHERE status = 'cancelled')
   FROM taken GROUP BY 1, 2
   ON CONFLICT (environment_id, minute) DO UPDATE SET
     failed = old.failed + excluded.failed,
     cancelled = old.cancelled + excluded.cancelled`,
);

export async function countFailedAndCancelled(tx: Queries): Promise<void> {
  await COUNT_ENDS.execute(tx, {});
}

/** The row whose `at` is null is the total, which is there even if no run has ended. */
export type HistoryRow = HistoryFigures & { at: Date | null };

const READ_HISTORY = new Statement<
  { projectId: string; environmentId: string | null; from: Date; to: Date; stepMs: number },
  HistoryRow
>(
  'read-history',
  `SELECT at, coalesce(sum(completed), 0)::float8 AS completed, coalesce(sum(failed), 0)::float8 AS failed,
     coalesce(sum(cancelled), 0)::float8 AS cancelled, coalesce(sum(kills), 0)::float8 AS kills,
     max(peak_mib) AS "peakMemoryMib", round(sum(sum_mib) / nullif(sum(measured_attempts), 0))::int AS "meanMemoryMib"
   FROM (
     SELECT *, date_bin(@stepMs::float8 * interval '1 ms', minute, 'epoch') AS at FROM history_rollups
     WHERE minute >= @from AND minute < @to AND environment_id = ANY(ARRAY(
       SELECT id FROM environments
       WHERE project_id = @projectId AND deleted_at IS NULL AND id = coalesce(@environmentId::text, id)))) minutes
   GROUP BY ROLLUP (at)`,
);

export function readHistory(
  db: Queries,
  where: { projectId: string; environmentId: string | null },
  steps: Span & { stepMs: number },
): Promise<HistoryRow[]> {
  return READ_HISTORY.rows(db, { ...where, ...steps });
}
