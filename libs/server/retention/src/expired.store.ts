import { foldEventCounts, type Queries, Statement } from '@berthage/platform';
import { KEEP_NEEDS_MS } from '@berthage/runs';
import { ago, type Pass, untilNoneLeft } from './batches';

const DAY_MS = 86_400_000;
/** An expired key stays in its list this long, so that its owner can see why it stopped working. */
const KEEP_ENDED_CREDENTIALS_MS = 30 * DAY_MS;
const KEEP_PEAKS_MS = 90 * DAY_MS;
/**
 * This is longer than all of a delivery's tries take, so it removes only deliveries that are not tried, such as a
 * suspended organization's.
 */
const KEEP_PENDING_DELIVERIES_MS = 7 * DAY_MS;

/** A secret's earlier value is kept only to mask it in the logs of workers that were started with it. */
const REMOVE_REPLACED_SECRETS = new Statement(
  'remove-replaced-secrets',
  `DELETE FROM secrets s
   WHERE s.replaced_at < now() - interval '1 min'
     AND NOT EXISTS (
       SELECT FROM environments e JOIN workers w ON w.environment_id = e.id
       WHERE e.project_id = s.project_id AND e.id = coalesce(s.environment_id, e.id)
         AND (w.exited_at IS NULL OR w.exited_at > now() - interval '1 min')
         AND w.launched_at > s.created_at - interval '1 min' AND w.created_at < s.replaced_at + interval '1 min')`,
);

const REMOVE_OPTIONS_OF_REMOVED_CODE = new Statement(
  'remove-options-of-removed-code',
  `DELETE FROM workflow_options o WHERE artifact_id <> '' AND NOT EXISTS (SELECT FROM artifacts WHERE id = o.artifact_id)`,
);

/** Removes the rows that carry their own expiry. */
export async function* removeExpired(db: Queries): Pass {
  const [past, longAgo] = [{ lt: new Date() }, { lt: ago(KEEP_ENDED_CREDENTIALS_MS) }];
  const expired = { expiresAt: past };
  yield* untilNoneLeft((limit) => db.idempotencyKey.deleteMany({ where: { createdAt: { lt: ago(DAY_MS) } }, limit }));
  yield* untilNoneLeft((limit) =>
    db.credential.deleteMany({ where: { OR: [{ expiresAt: longAgo }, { revokedAt: longAgo }] }, limit }),
  );
  yield* untilNoneLeft((limit) => db.invitation.deleteMany({ where: expired, limit }));
  yield* untilNoneLeft((limit) => db.runToken.deleteMany({ where: expired, limit }));
  yield* untilNoneLeft((limit) => db.userLink.deleteMany({ where: expired, limit }));
  yield* untilNoneLeft((limit) => db.deviceLogin.deleteMany({ where: expired, limit }));
  yield* untilNoneLeft((limit) => db.workflowPlacement.deleteMany({ where: expired, limit }));
  yield* untilNoneLeft((limit) =>
    db.workflowNeed.deleteMany({ where: { updatedAt: { lt: ago(KEEP_NEEDS_MS) } }, limit }),
  );
  yield await REMOVE_OPTIONS_OF_REMOVED_CODE.execute(db, {});
  yield* untilNoneLeft((limit) => db.throttle.deleteMany({ where: { endsAt: past }, limit }));
  yield await REMOVE_REPLACED_SECRETS.execute(db, {});
}

/** Log lines are numbered as they are stored, so the oldest are found by looking only at the lowest ids. */
const REMOVE_OLD_LOGS = new Statement<{ until: Date; limit: number }>(
  'remove-old-logs',
  'DELETE FROM worker_logs WHERE at < @until AND id = ANY(ARRAY(SELECT id FROM worker_logs ORDER BY id LIMIT @limit))',
);

export function removeOldLogs(db: Queries, until: Date): Pass {
  return untilNoneLeft((limit) => REMOVE_OLD_LOGS.execute(db, { until, limit }));
}

export function removeOldSamples(db: Queries, until: Date): Pass {
  return untilNoneLeft((limit) => db.workerSample.deleteMany({ where: { at: { lt: until } }, limit }));
}

export function removeOldBulkActions(db: Queries, until: Date): Pass {
  return untilNoneLeft((limit) => db.bulkAction.deleteMany({ where: { endedAt: { lt: until } }, limit }));
}

export function removeOldGrowths(db: Queries, until: Date): Pass {
  return untilNoneLeft((limit) => db.growth.deleteMany({ where: { endedAt: { lt: until } }, limit }));
}

/** An hour's row is removed only when the end of that hour is old enough. */
export async function* removeOldUsage(db: Queries, until: Date): Pass {
  const hoursBefore = (time: number): { hour: { lt: Date } } => ({ hour: { lt: new Date(time - 3_600_000) } });
  const where = hoursBefore(until.getTime());
  const peaks = hoursBefore(Math.max(until.getTime(), Date.now() - KEEP_PEAKS_MS));
  yield* untilNoneLeft((limit) => db.usageRollup.deleteMany({ where, limit }));
  yield* untilNoneLeft((limit) => db.workerRollup.deleteMany({ where, limit }));
  yield* untilNoneLeft((limit) => db.peakRollup.deleteMany({ where: peaks, limit }));
}

/** A minute's row is removed only when the end of that minute is old enough. */
export function removeOldHistory(db: Queries, until: Date): Pass {
  const where = { minute: { lt: new Date(until.getTime() - 60_000) } };
  return untilNoneLeft((limit) => db.historyRollup.deleteMany({ where, limit }));
}

export function removeOldDeliveries(db: Queries, until: Date): Pass {
  const isOver = [{ status: { not: 'pending' as const } }, { createdAt: { lt: ago(KEEP_PENDING_DELIVERIES_MS) } }];
  return untilNoneLeft((limit) =>
    db.webhookDelivery.deleteMany({ where: { createdAt: { lt: until }, OR: isOver }, limit }),
  );
}

/** Folding leaves its sums in the table, so the pass ends at the first batch that is not full. */
export function foldAllEventCounts(db: Queries): Pass {
  return untilNoneLeft(async (limit) => ((await foldEventCounts(db, limit)) === limit ? limit : 0));
}

const VACUUM = new Statement('vacuum', 'VACUUM');
const CHECKPOINT = new Statement('checkpoint', 'CHECKPOINT');

/**
 * Frees the space of dead rows and of the write-ahead log. The embedded database has no background process to do that.
 */
export async function* reclaimRoom(db: Queries): Pass {
  yield await VACUUM.execute(db, {});
  yield await CHECKPOINT.execute(db, {});
}
