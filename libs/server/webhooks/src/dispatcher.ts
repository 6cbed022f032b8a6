import { Database, HotPath, Log, Loops, Outbound, type Rows, Settings } from '@berthage/platform';
import { Vault } from '@berthage/projects';
import { type BeforeApplicationShutdown, Injectable } from '@nestjs/common';
import fastq from 'fastq';
import { type ClaimedDelivery, claimDeliveries, recordAttempt, webhooksWithDueDeliveries } from './deliveries.store';
import { findWebhookWork, RELAY_BATCH, relayOutbox } from './outbox.store';
import { planDelivery } from './plan-delivery';

const LOOK_EVERY_MS = 500;
const RELAY_BATCHES_PER_LOOK = 10;
const WEBHOOKS_AT_ONCE = 64;
const DELIVERIES_AT_ONCE_PER_WEBHOOK = 8;
/** How long after a try's timeout another controller may make it again. */
const LEASE_MARGIN_MS = 2000;

/** Delivers the outbox, at least once. Webhooks take turns, so one that hangs holds up no other. */
@Injectable()
export class Dispatcher implements BeforeApplicationShutdown {
  private readonly queue = fastq.promise((webhook: Rows.Webhook) => this.deliverSome(webhook), WEBHOOKS_AT_ONCE);
  private readonly queuedWebhookIds = new Set<string>();
  private readonly underWay = new Set<AbortController>();
  private isClosing = false;

  constructor(
    private readonly database: Database,
    private readonly hotPath: HotPath,
    private readonly outbound: Outbound,
    private readonly vault: Vault,
    private readonly loops: Loops,
    private readonly settings: Settings,
    private readonly log: Log,
  ) {}

  start(): void {
    const db = this.database.queries;
    this.loops.poll(LOOK_EVERY_MS, 'Delivering webhooks', async () => {
      const work = await findWebhookWork(this.hotPath);
      if (work === undefined) return;
      let hasMore = work.hasEvents;
      for (let batches = 0; hasMore && batches < RELAY_BATCHES_PER_LOOK; batches++)
        hasMore = (await this.database.transaction(relayOutbox)) === RELAY_BATCH;
      for (const webhook of await webhooksWithDueDeliveries(db)) void this.enqueue(webhook);
    });
  }

  async beforeApplicationShutdown(): Promise<void> {
    this.isClosing = true;
    for (const request of this.underWay) request.abort();
    await this.queue.drained();
  }

  private async enqueue(webhook: Rows.Webhook): Promise<void> {
    if (this.queuedWebhookIds.has(webhook.id)) return;
    this.queuedWebhookIds.add(webhook.id);
    try {
      // After a full batch more may be due, and the webhook goes to the back of the line for them.
      let tried: number;
      do tried = await this.queue.push(webhook);
      while (tried === DELIVERIES_AT_ONCE_PER_WEBHOOK);
    } catch (error) {
      this.log.failure('Delivering a webhook failed', error, { webhookId: webhook.id });
    }
    this.queuedWebhookIds.delete(webhook.id);
  }

  /** Resolves with the number of deliveries that it tried. */
  private async deliverSome(webhook: Rows.Webhook): Promise<number> {
    if (this.isClosing) return 0;
    const db = this.database.queries;
    const { id, projectId, url, sealedSecret } = webhook;
    const leaseMs = this.settings.webhookTimeoutMs + LEASE_MARGIN_MS;
    const claimed = await claimDeliveries(db, id, DELIVERIES_AT_ONCE_PER_WEBHOOK, leaseMs);
    if (claimed.length === 0) return 0;
    // The secret is not awaited here, so that a missing key shows in the delivery log like any other failure.
    const secret = this.vault.open(db, projectId, id, sealedSecret);
    await Promise.all(claimed.map((delivery) => this.deliver(delivery, url, secret)));
    return claimed.length;
  }

  private async deliver(delivery: ClaimedDelivery, url: string, opening: Promise<string>): Promise<void> {
    const { webhookTimeoutMs, webhookRetryMs } = this.settings;
    const [at, request] = [new Date(), new AbortController()];
    const timer = setTimeout(() => request.abort(), webhookTimeoutMs);
    this.underWay.add(request);
    const { status, text } = await opening
      .then((secret) => this.outbound.post({ url, secret, id: delivery.id, body: delivery.body }, request.signal))
      .catch((error: unknown) => ({ status: null, text: (error as Error).message }));
    clearTimeout(timer);
    this.underWay.delete(request);
    // A try that the shutdown cut off says nothing about the receiver, and falls due again by itself.
    if (this.isClosing && status === null) return;

    const attempt = {
      at: at.toISOString(),
      durationMs: Date.now() - at.getTime(),
      responseStatus: status,
      detail: text,
    };
    const fate = planDelivery(status, delivery.tries, webhookRetryMs, Math.random());
    await recordAttempt(this.database.queries, delivery, attempt, fate);
  }
}
