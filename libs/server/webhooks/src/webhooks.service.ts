import type { Caller } from '@berthage/access';
import {
  type CreatedWebhook,
  type NewWebhook,
  type Page,
  type PageQuery,
  type ParamsOf,
  type QueryOf,
  type Webhook,
  DEFAULT_WEBHOOK_EVENT_TYPES,
  WEBHOOK_EVENT_TYPES,
  type WebhookDelivery,
  type WebhookEvent,
} from '@berthage/contracts';
import { Database, newId, newSigningSecret, Outbound, Problem } from '@berthage/platform';
import { Projects, Vault } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { listDeliveries, queueDelivery, requeueDelivery } from './deliveries.store';
import { countWebhooks, deleteWebhook, getWebhook, insertWebhook, listWebhooks } from './webhooks.store';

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
    return listWebhooks(this.database.queries, projectId, query);
  }

  create(caller: Caller, projectId: string, { url, events: wanted }: NewWebhook): Promise<CreatedWebhook> {
    return this.projects.change(caller, projectId, async (tx, { slug }) => {
      this.outbound.requireUsable(url);
      if ((await countWebhooks(tx, projectId)) >= MAX_WEBHOOKS)
        throw new Problem('LIMIT_REACHED', `${slug} is at the limit of ${MAX_WEBHOOKS} webhooks per project.`);

      const [id, signingSecret] = [newId('whk'), newSigningSecret()];
      const events = wanted
        ? WEBHOOK_EVENT_TYPES.filter((type) => wanted.includes(type))
        : [...DEFAULT_WEBHOOK_EVENT_TYPES];
      const sealedSecret = await this.vault.seal(tx, projectId, id, signingSecret);
      const webhook = await insertWebhook(tx, { id, projectId, url, events, sealedSecret });
      // The audit entry has only the URL's origin, because for a chat service the path is the password.
      return {
        result: { ...webhook, signingSecret },
        audit: { target: id, after: { origin: new URL(url).origin, events } },
      };
    });
  }

  async remove(caller: Caller, target: Target): Promise<void> {
    await this.projects.change(caller, target.projectId, async (tx) => {
      const { id, url, events } = await getWebhook(tx, target);
      await deleteWebhook(tx, id);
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
      return { result: await queueDelivery(tx, webhookId, event), audit: { target: webhookId } };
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
    return listDeliveries(db, webhookId, query);
  }

  /** Sends a delivery again. It keeps its id, so a receiver can tell that it has already handled it. */
  retry(caller: Caller, { deliveryId: id, ...target }: ParamsOf<'retryWebhookDelivery'>): Promise<WebhookDelivery> {
    return this.projects.change(caller, target.projectId, async (tx) => {
      const { id: webhookId } = await getWebhook(tx, target);
      const delivery = await requeueDelivery(tx, webhookId, id);
      if (delivery === undefined) throw Problem.notFound(`The delivery ${id}`);
      return { result: delivery, audit: { target: id } };
    });
  }
}
