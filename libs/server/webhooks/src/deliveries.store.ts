import type { DeliveryAttempt, Page, QueryOf, WebhookDelivery, WebhookEvent } from '@berthage/contracts';
import { newestFirst, newId, type Queries, type Rows, Statement, toPage } from '@berthage/platform';
import type { DeliveryPlan } from './plan-delivery';

const KEPT_ATTEMPTS = 20;

export type ClaimedDelivery = Pick<Rows.WebhookDelivery, 'id' | 'body' | 'tries'> & { attempts: DeliveryAttempt[] };

export async function listDeliveries(
  db: Queries,
  webhookId: string,
  query: QueryOf<'listWebhookDeliveries'>,
): Promise<Page<WebhookDelivery>> {
  const rows = await db.webhookDelivery.findMany(newestFirst(query, { webhookId, status: query.status }));
  return toPage(rows, query, ({ id }) => id, toDelivery);
}

export async function queueDelivery(tx: Queries, webhookId: string, event: WebhookEvent): Promise<WebhookDelivery> {
  return toDelivery(
    await tx.webhookDelivery.create({ data: { id: newId('msg'), webhookId, body: JSON.stringify(event) } }),
  );
}

/** Makes a delivery due now. Undefined if the webhook has no such delivery. */
export async function requeueDelivery(
  tx: Queries,
  webhookId: string,
  id: string,
): Promise<WebhookDelivery | undefined> {
  const [row] = await tx.webhookDelivery.updateManyAndReturn({
    where: { id, webhookId },
    data: { status: 'pending', nextAttemptAt: new Date() },
  });
  return row && toDelivery(row);
}

/** The webhooks that have a delivery to make. Those of a deleted project or a suspended organization are left out. */
export function webhooksWithDueDeliveries(db: Queries): Promise<Rows.Webhook[]> {
  return db.webhook.findMany({
    where: {
      deliveries: { some: { nextAttemptAt: { lte: new Date() } } },
      project: { deletedAt: null, org: { suspendedAt: null } },
    },
  });
}

const CLAIM_DELIVERIES = new Statement<{ webhookId: string; limit: number; leaseMs: number }, ClaimedDelivery>(
  'claim-deliveries',
  `UPDATE webhook_deliveries SET tries = tries + 1, next_attempt_at = now() + @leaseMs::float8 * interval '1 ms'
   WHERE id = ANY(ARRAY(
     SELECT id FROM webhook_deliveries WHERE webhook_id = @webhookId AND next_attempt_at <= now()
     ORDER BY next_attempt_at, id LIMIT @limit FOR NO KEY UPDATE SKIP LOCKED))
   RETURNING id, body, tries, attempts`,
);

/**
 * Takes due deliveries, and keeps other controllers off them for `leaseMs`. If this controller dies, they fall due
 * again.
 */
export function claimDeliveries(
  db: Queries,
  webhookId: string,
  limit: number,
  leaseMs: number,
): Promise<ClaimedDelivery[]> {
  return CLAIM_DELIVERIES.rows(db, { webhookId, limit, leaseMs });
}

/** Stores the outcome of a try, unless a later try has begun. */
export async function recordAttempt(
  db: Queries,
  { id, tries, attempts }: ClaimedDelivery,
  attempt: DeliveryAttempt,
  fate: DeliveryPlan,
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

function toDelivery({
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
