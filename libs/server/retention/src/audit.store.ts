import { type Queries, Statement, timeOfId } from '@berthage/platform';
import { BATCH_ROWS, type IdRange, oldestFirst, type Pass, type BatchResult } from './batches';

/** This margin allows for a commit that is late, or a clock that is behind. */
const MARGIN_MS = 3_600_000;

/** The age is checked by the database's clock too, as the table's trigger does. */
const REMOVE_OLD_AUDIT_ENTRIES = new Statement<IdRange, BatchResult>(
  'remove-old-audit-entries',
  `WITH seen AS (
     SELECT id FROM audit_entries WHERE id > @after AND id < @before ORDER BY id LIMIT ${BATCH_ROWS}
   ), gone AS (
     DELETE FROM audit_entries
     WHERE id = ANY(ARRAY(SELECT id FROM seen)) AND created_at < now() - interval '30 days'
     RETURNING id
   )
   SELECT (SELECT max(id) FROM seen) AS last, (SELECT count(*)::int FROM gone) AS removed`,
);

export function removeOldAuditEntries(db: Queries, until: Date): Pass {
  return oldestFirst('aud', { until }, (range) => REMOVE_OLD_AUDIT_ENTRIES.one(db, range));
}

const REMOVE_AUDIT_ENTRIES_OF_GONE_RUNS = new Statement<IdRange, BatchResult>(
  'remove-audit-entries-of-gone-runs',
  `WITH seen AS (
     SELECT id FROM audit_entries WHERE id > @after AND id < @before ORDER BY id LIMIT ${BATCH_ROWS}
   ), gone AS (
     DELETE FROM audit_entries e
     WHERE id = ANY(ARRAY(SELECT id FROM seen))
       AND action = 'submit_run' AND NOT EXISTS (SELECT FROM runs WHERE id = e.target OFFSET 0)
     RETURNING id
   )
   SELECT (SELECT max(id) FROM seen) AS last, (SELECT count(*)::int FROM gone) AS removed`,
);

/**
 * Removes the audit entry of a run's submission once that run is gone. It remembers up to when all are gone, so that it
 * need not read the other entries again, which stay for much longer.
 */
export class RunAuditEntries {
  private from = new Date(0);

  async *remove(db: Queries, until: Date): Pass {
    const oldestRun = await db.run.findFirst({ select: { id: true }, orderBy: { id: 'asc' } });
    yield* oldestFirst('aud', { from: this.from, until }, (range) => REMOVE_AUDIT_ENTRIES_OF_GONE_RUNS.one(db, range));
    const settledUntil = Math.min(until.getTime(), oldestRun ? timeOfId(oldestRun.id) : Infinity);
    this.from = new Date(Math.max(0, settledUntil - MARGIN_MS));
  }
}
