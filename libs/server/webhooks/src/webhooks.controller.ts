import type { Call } from '@berthage/access';
import type { CreatedWebhook, Page, Webhook, WebhookDelivery } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { Webhooks } from './webhooks.service';

@Controller()
export class WebhooksController {
  constructor(private readonly webhooks: Webhooks) {}

  @Route('listWebhooks')
  list(@Checked() { caller, params, query }: Call<'listWebhooks'>): Promise<Page<Webhook>> {
    return this.webhooks.list(caller, params.projectId, query);
  }

  @Route('createWebhook')
  create(@Checked() { caller, params, body }: Call<'createWebhook'>): Promise<CreatedWebhook> {
    return this.webhooks.create(caller, params.projectId, body);
  }

  @Route('deleteWebhook')
  remove(@Checked() { caller, params }: Call<'deleteWebhook'>): Promise<void> {
    return this.webhooks.remove(caller, params);
  }

  @Route('testWebhook')
  test(@Checked() { caller, params }: Call<'testWebhook'>): Promise<WebhookDelivery> {
    return this.webhooks.test(caller, params);
  }

  @Route('listWebhookDeliveries')
  deliveries(@Checked() { caller, params, query }: Call<'listWebhookDeliveries'>): Promise<Page<WebhookDelivery>> {
    return this.webhooks.deliveries(caller, params, query);
  }

  @Route('retryWebhookDelivery')
  retry(@Checked() { caller, params }: Call<'retryWebhookDelivery'>): Promise<WebhookDelivery> {
    return this.webhooks.retry(caller, params);
  }
}
