// Counts are only ever added as new rows, so that no two transactions wait for the same one.
import type { Queries } from './database/database';
import { Statement } from './database/statement';

export async function countEvents(db: Queries, event: string, label: string, count: number): Promise<void> {
  if (count > 0) await db.eventCount.createMany({ data: { event, label, count } });
}

const FOLD_EVENT_COUNTS = new Statement<{ limit: number }, { folded: number }>(
  'fold-event-counts',
  `WITH parts AS (
     DELETE FROM event_counts
     WHERE id = ANY(ARRAY(SELECT id FROM event_counts ORDER BY id LIMIT @limit FOR UPDATE SKIP LOCKED))
     RETURNING event, label, count
   ), sums AS (
     INSERT INTO event_counts (event, label, count) SELECT event, label, sum(count) FROM parts GROUP BY event, label
   )
   SELECT count(*)::int AS folded FROM parts`,
);

/** Replaces the oldest rows, up to `limit`, with one for each event and label. Says how many it took. */
export async function foldEventCounts(db: Queries, limit: number): Promise<number> {
  return (await FOLD_EVENT_COUNTS.one(db, { limit })).folded;
}
