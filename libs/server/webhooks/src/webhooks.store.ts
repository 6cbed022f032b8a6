import type { Page, PageQuery, Webhook } from '@berthage/contracts';
import { newestFirst, Problem, type Queries, type Rows, Statement, toPage } from '@berthage/platform';

export async function listWebhooks(db: Queries, projectId: string, query: PageQuery): Promise<Page<Webhook>> {
  return toPage(await db.webhook.findMany(newestFirst(query, { projectId })), query, ({ id }) => id, toWebhook);
}

export function countWebhooks(db: Queries, projectId: string): Promise<number> {
  return db.webhook.count({ where: { projectId } });
}

export async function getWebhook(
  db: Queries,
  { projectId, webhookId }: { projectId: string; webhookId: string },
): Promise<Webhook> {
  const row = await db.webhook.findFirst({ where: { id: webhookId, projectId } });
  if (row === null) throw Problem.notFound(`The webhook ${webhookId}`);
  return toWebhook(row);
}

export async function insertWebhook(tx: Queries, webhook: Omit<Rows.Webhook, 'createdAt'>): Promise<Webhook> {
  return toWebhook(await tx.webhook.create({ data: webhook }));
}

export async function deleteWebhook(tx: Queries, id: string): Promise<void> {
  await tx.webhook.delete({ where: { id } });
}

const LOCK_SUBSCRIBED_WEBHOOKS = new Statement<{ projectId: string; type: string }, { id: string }>(
  'lock-subscribed-webhooks',
  'SELECT id FROM webhooks WHERE project_id = @projectId AND @type = ANY(events) FOR KEY SHARE',
);

/** The ids of the webhooks that want an event. None of them can be deleted before the transaction ends. */
export async function lockSubscribedWebhooks(tx: Queries, projectId: string, type: string): Promise<string[]> {
  return (await LOCK_SUBSCRIBED_WEBHOOKS.rows(tx, { projectId, type })).map(({ id }) => id);
}

function toWebhook({ id, projectId, url, events, createdAt }: Rows.Webhook): Webhook {
  return { id, projectId, url, events: events as Webhook['events'], createdAt: createdAt.toISOString() };
}
