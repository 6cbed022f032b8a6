import type { DeliveryAttempt, WebhookDelivery, WebhookEvent } from '@berthage/contracts';
import type { Queries, Rows } from '@berthage/platform';
import type { Fate } from './plan-delivery';

const KEPT_ATTEMPTS = 20;

export type ClaimedDelivery = Pick<Rows.WebhookDelivery, 'id' | 'body' | 'tries'> & { attempts: DeliveryAttempt[] };

/** Those of a deleted project or a suspended organization wait. */
export function webhooksWithDueDeliveries(db: Queries): Promise<Rows.Webhook[]> {
  return db.webhook.findMany({
    where: {
      deliveries: { some: { nextAttemptAt: { lte: new Date() } } },
      project: { deletedAt: null, org: { suspendedAt: null } },
    },
  });
}

/** Keeps other controllers off them for `leaseMs`. If this one dies, they simply fall due again. */
export function claimDeliveries(
  db: Queries,
  webhookId: string,
  limit: number,
  leaseMs: number,
): Promise<ClaimedDelivery[]> {
  return db.$queryRaw<ClaimedDelivery[]>`
    UPDATE webhook_deliveries SET tries = tries + 1, next_attempt_at = now() + ${leaseMs}::float8 * interval '1 ms'
    WHERE id = ANY(ARRAY(
      SELECT id FROM webhook_deliveries WHERE webhook_id = ${webhookId} AND next_attempt_at <= now()
      ORDER BY next_attempt_at, id LIMIT ${limit} FOR NO KEY UPDATE SKIP LOCKED))
    RETURNING id, body, tries, attempts`;
}

/** Does nothing if a later try has begun. */
export async function recordAttempt(
  db: Queries,
  { id, tries, attempts }: ClaimedDelivery,
  attempt: DeliveryAttempt,
  fate: Fate,
): Promise<void> {
  await db.webhookDelivery.updateMany({
    where: { id, tries },
    data: {
      status: fate.status,
      nextAttemptAt: fate.status === 'pending' ? new Date(Date.now() + fate.delayMs) : null,
      attempts: [...attempts, attempt].slice(-KEPT_ATTEMPTS),
    },
  });
}

export function toDelivery({
  id,
  webhookId,
  body,
  status,
  attempts,
  nextAttemptAt,
  createdAt,
}: Rows.WebhookDelivery): WebhookDelivery {
  return {
    id,
    webhookId,
    event: JSON.parse(body) as WebhookEvent,
    status,
    attempts: attempts as DeliveryAttempt[],
    nextAttemptAt: nextAttemptAt?.toISOString() ?? null,
    createdAt: createdAt.toISOString(),
  };
}
