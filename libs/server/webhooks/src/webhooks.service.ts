import type { Caller } from '@berthage/access';
import {
  type CreatedWebhook,
  type NewWebhook,
  type Page,
  type PageQuery,
  type ParamsOf,
  type QueryOf,
  type Webhook,
  WEBHOOK_EVENT_TYPES,
  type WebhookDelivery,
  type WebhookEvent,
} from '@berthage/contracts';
import {
  Database,
  newestFirst,
  newId,
  newSigningSecret,
  Outbound,
  Problem,
  type Queries,
  type Rows,
  toPage,
} from '@berthage/platform';
import { Projects, Vault } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { toDelivery } from './deliveries.store';

const MAX_WEBHOOKS = 20;

type Target = ParamsOf<'testWebhook'>;

@Injectable()
export class Webhooks {
  constructor(
    private readonly database: Database,
    private readonly projects: Projects,
    private readonly vault: Vault,
    private readonly outbound: Outbound,
  ) {}

  async list(caller: Caller, projectId: string, query: PageQuery): Promise<Page<Webhook>> {
    await this.projects.open(caller, projectId);
    const rows = await this.database.queries.webhook.findMany(newestFirst(query, { projectId }));
    return toPage(rows, query, ({ id }) => id, toWebhook);
  }

  create(caller: Caller, projectId: string, { url, events: wanted }: NewWebhook): Promise<CreatedWebhook> {
    return this.projects.change(caller, projectId, async (tx, { slug }) => {
      this.outbound.requireUsable(url);
      if ((await tx.webhook.count({ where: { projectId } })) >= MAX_WEBHOOKS)
        throw new Problem('LIMIT_REACHED', `${slug} is at the limit of ${MAX_WEBHOOKS} webhooks per project.`);

      const [id, signingSecret] = [newId('whk'), newSigningSecret()];
      const events = WEBHOOK_EVENT_TYPES.filter((type) => wanted?.includes(type) ?? true);
      const sealedSecret = await this.vault.seal(tx, projectId, id, signingSecret);
      const row = await tx.webhook.create({ data: { id, projectId, url, events, sealedSecret } });
      // The path of a chat service's URL is its password.
      return {
        result: { ...toWebhook(row), signingSecret },
        audit: { target: id, after: { origin: new URL(url).origin, events } },
      };
    });
  }

  async remove(caller: Caller, target: Target): Promise<void> {
    await this.projects.change(caller, target.projectId, async (tx) => {
      const { id, url, events } = await getWebhook(tx, target);
      await tx.webhook.delete({ where: { id } });
      return { result: null, audit: { target: id, before: { origin: new URL(url).origin, events } } };
    });
  }

  test(caller: Caller, { projectId, webhookId }: Target): Promise<WebhookDelivery> {
    return this.projects.change(caller, projectId, async (tx) => {
      await getWebhook(tx, { projectId, webhookId });
      const event: WebhookEvent = {
        type: 'webhook.test',
        timestamp: new Date().toISOString(),
        data: { projectId, webhookId },
      };
      const row = await tx.webhookDelivery.create({
        data: { id: newId('msg'), webhookId, body: JSON.stringify(event) },
      });
      return { result: toDelivery(row), audit: { target: webhookId } };
    });
  }

  async deliveries(
    caller: Caller,
    target: Target,
    query: QueryOf<'listWebhookDeliveries'>,
  ): Promise<Page<WebhookDelivery>> {
    const db = this.database.queries;
    await this.projects.open(caller, target.projectId);
    const { id: webhookId } = await getWebhook(db, target);
    const rows = await db.webhookDelivery.findMany(newestFirst(query, { webhookId, status: query.status }));
    return toPage(rows, query, ({ id }) => id, toDelivery);
  }

  /** It keeps its id, so a receiver that has handled it can tell. */
  retry(caller: Caller, { deliveryId: id, ...target }: ParamsOf<'retryWebhookDelivery'>): Promise<WebhookDelivery> {
    return this.projects.change(caller, target.projectId, async (tx) => {
      const { id: webhookId } = await getWebhook(tx, target);
      const [row] = await tx.webhookDelivery.updateManyAndReturn({
        where: { id, webhookId },
        data: { status: 'pending', nextAttemptAt: new Date() },
      });
      if (row === undefined) throw Problem.notFound(`The delivery ${id}`);
      return { result: toDelivery(row), audit: { target: id } };
    });
  }
}

async function getWebhook(db: Queries, { projectId, webhookId }: Target): Promise<Rows.Webhook> {
  const webhook = await db.webhook.findFirst({ where: { id: webhookId, projectId } });
  if (webhook === null) throw Problem.notFound(`The webhook ${webhookId}`);
  return webhook;
}

function toWebhook({ id, projectId, url, events, createdAt }: Rows.Webhook): Webhook {
  return { id, projectId, url, events: events as Webhook['events'], createdAt: createdAt.toISOString() };
}
