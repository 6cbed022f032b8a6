import type { Queries } from '@berthage/platform';
import { ago, type Pass, untilNoneLeft } from './batches';

const DAY_MS = 86_400_000;
/** An expired key stays in its list this long, so that its owner can see why it stopped working. */
const KEEP_ENDED_CREDENTIALS_MS = 30 * DAY_MS;
const KEEP_PEAKS_MS = 90 * DAY_MS;
/** Longer than all of a delivery's tries take. Those of a suspended organization are not tried at all. */
const KEEP_PENDING_DELIVERIES_MS = 7 * DAY_MS;

/** Rows whose use has an end of its own. */
export async function* removeExpired(db: Queries): Pass {
  const [past, longAgo] = [{ lt: new Date() }, { lt: ago(KEEP_ENDED_CREDENTIALS_MS) }];
  const expired = { expiresAt: past };
  yield* untilNoneLeft((limit) => db.idempotencyKey.deleteMany({ where: { createdAt: { lt: ago(DAY_MS) } }, limit }));
  yield* untilNoneLeft((limit) =>
    db.credential.deleteMany({ where: { OR: [{ expiresAt: longAgo }, { revokedAt: longAgo }] }, limit }),
  );
  yield* untilNoneLeft((limit) => db.invitation.deleteMany({ where: expired, limit }));
  yield* untilNoneLeft((limit) => db.userLink.deleteMany({ where: expired, limit }));
  yield* untilNoneLeft((limit) => db.deviceLogin.deleteMany({ where: expired, limit }));
  yield* untilNoneLeft((limit) => db.workflowPlacement.deleteMany({ where: expired, limit }));
  yield* untilNoneLeft((limit) => db.throttle.deleteMany({ where: { endsAt: past }, limit }));
  // A secret's earlier value is kept only to mask it in the logs of workers that were started with it.
  yield await db.$executeRaw`
    DELETE FROM secrets s WHERE s.replaced_at < now() - interval '1 min' AND NOT EXISTS (
      SELECT FROM environments e JOIN workers w ON w.environment_id = e.id
      WHERE e.project_id = s.project_id AND e.id = coalesce(s.environment_id, e.id)
        AND (w.exited_at IS NULL OR w.exited_at > now() - interval '1 min')
        AND w.launched_at > s.created_at - interval '1 min' AND w.created_at < s.replaced_at + interval '1 min')`;
}

/** Lines are numbered as they are stored, so only the first are looked at. */
export function removeOldLogs(db: Queries, until: Date): Pass {
  return untilNoneLeft(
    (limit) => db.$executeRaw`
      DELETE FROM worker_logs WHERE at < ${until} AND id = ANY(ARRAY(SELECT id FROM worker_logs ORDER BY id LIMIT ${limit}))`,
  );
}

export function removeOldSamples(db: Queries, until: Date): Pass {
  return untilNoneLeft((limit) => db.workerSample.deleteMany({ where: { at: { lt: until } }, limit }));
}

/** An hour goes when all of it is old enough. */
export async function* removeOldUsage(db: Queries, until: Date): Pass {
  const hoursBefore = (time: number): { hour: { lt: Date } } => ({ hour: { lt: new Date(time - 3_600_000) } });
  const where = hoursBefore(until.getTime());
  const peaks = hoursBefore(Math.max(until.getTime(), Date.now() - KEEP_PEAKS_MS));
  yield* untilNoneLeft((limit) => db.usageRollup.deleteMany({ where, limit }));
  yield* untilNoneLeft((limit) => db.workerRollup.deleteMany({ where, limit }));
  yield* untilNoneLeft((limit) => db.peakRollup.deleteMany({ where: peaks, limit }));
}

export function removeOldDeliveries(db: Queries, until: Date): Pass {
  const isOver = [{ status: { not: 'pending' as const } }, { createdAt: { lt: ago(KEEP_PENDING_DELIVERIES_MS) } }];
  return untilNoneLeft((limit) =>
    db.webhookDelivery.deleteMany({ where: { createdAt: { lt: until }, OR: isOver }, limit }),
  );
}

/** Counts are only ever added as new rows, so that no two transactions wait for one. This adds them up. */
export async function* foldEventCounts(db: Queries): Pass {
  yield* untilNoneLeft(async (limit) => {
    const [folded] = await db.$queryRaw<{ count: number }[]>`
      WITH parts AS (
        DELETE FROM event_counts WHERE id = ANY(ARRAY(SELECT id FROM event_counts ORDER BY id LIMIT ${limit} FOR UPDATE SKIP LOCKED))
        RETURNING event, label, count),
      sums AS (INSERT INTO event_counts (event, label, count) SELECT event, label, sum(count) FROM parts GROUP BY 1, 2)
      SELECT CASE WHEN count(*) = ${limit} THEN count(*)::int ELSE 0 END AS count FROM parts`;
    return folded ?? 0;
  });
}

/** The embedded database has no background process to make the room of dead rows, or of its log, free for use again. */
export async function* reclaimRoom(db: Queries): Pass {
  yield await db.$executeRaw`VACUUM`;
  yield await db.$executeRaw`CHECKPOINT`;
}
