import { Prisma, type Queries, timeOfId } from '@berthage/platform';
import { BATCH_ROWS, oldestFirst, type Pass, type Stretch } from './batches';

/** Allows for a commit that is late, or a clock that is behind. */
const MARGIN_MS = 3_600_000;

function removeEntries(db: Queries, span: { from?: Date; until: Date }, condition: Prisma.Sql): Pass {
  return oldestFirst(
    'aud',
    span,
    (after, before) => db.$queryRaw<Stretch[]>`
      WITH seen AS (SELECT id FROM audit_entries WHERE id > ${after} AND id < ${before} ORDER BY id LIMIT ${BATCH_ROWS}),
      gone AS (DELETE FROM audit_entries e WHERE id = ANY(ARRAY(SELECT id FROM seen)) AND ${condition} RETURNING id)
      SELECT (SELECT max(id) FROM seen) AS last, (SELECT count(*)::int FROM gone) AS removed`,
  );
}

/** The age is checked by the database's clock too, as the table's trigger does. */
export function removeOldAuditEntries(db: Queries, until: Date): Pass {
  return removeEntries(db, { until }, Prisma.sql`created_at < now() - interval '30 days'`);
}

/** The entries of submitted runs, once the run is gone. It remembers how far they are all gone, since the others stay for much longer. */
export class RunAuditEntries {
  private from = new Date(0);

  async *remove(db: Queries, until: Date): Pass {
    const oldestRun = await db.run.findFirst({ select: { id: true }, orderBy: { id: 'asc' } });
    yield* removeEntries(
      db,
      { from: this.from, until },
      Prisma.sql`action = 'submit_run' AND NOT EXISTS (SELECT FROM runs WHERE id = e.target OFFSET 0)`,
    );
    const settledUntil = Math.min(until.getTime(), oldestRun ? timeOfId(oldestRun.id) : Infinity);
    this.from = new Date(Math.max(0, settledUntil - MARGIN_MS));
  }
}
