import { setTimeout as pause } from 'node:timers/promises';
import {
  type DeliveryStatus,
  describeDelivery,
  type Webhook,
  WEBHOOK_EVENT_TYPES,
  type WebhookDelivery,
  type WebhookEventType,
} from '@berthage/contracts';
import { type Command, Option } from 'commander';
import { wholeNumber } from '../arguments';
import { act, type Context } from '../context';
import { Failure } from '../failure';
import { ago, plain, sections, status, table } from '../terminal/text';

const POLL_MS = 200;
const WAIT_FOR_TEST_MS = 60_000;

export function addWebhookCommands(program: Command): void {
  const group = program.command('webhook').description('be told of incidents, held calls, failed runs and rollouts');
  group
    .command('list')
    .description('list webhooks')
    .action(
      act(async (context) =>
        context.printAll(
          await context.client.all('listWebhooks', { projectId: await context.projectId() }),
          webhookTable,
        ),
      ),
    );
  group
    .command('create <url>')
    .description('add a webhook, and print its signing secret')
    .addOption(new Option('--events <types...>', 'by default, the first four').choices(WEBHOOK_EVENT_TYPES))
    .action(act(create));
  group.command('delete <id>').description('delete a webhook').option('-y, --yes', 'do not ask').action(act(remove));
  group.command('test <id>').description('send a test event; exit 0 only if it is delivered').action(act(sendTest));
  group
    .command('deliveries <id>')
    .description("list a webhook's deliveries, newest first")
    .addOption(new Option('--status <status>').choices(['pending', 'delivered', 'failed']))
    .option('--limit <n>', 'how many', wholeNumber, 20)
    .action(act(deliveries));
  group.command('retry <id> <delivery>').description('send a delivery again').action(act(retry));
}

function webhookTable(webhooks: readonly Webhook[]): string {
  if (webhooks.length === 0) return 'No webhooks. "berthage webhook create URL" adds one.';
  return table(
    ['ID', 'URL', 'EVENTS'],
    webhooks.map(({ id, url, events }) => [id, plain(url), events.join(', ')]),
  );
}

function deliveryTable(all: readonly WebhookDelivery[]): string {
  if (all.length === 0) return 'No deliveries.';
  const row = (delivery: WebhookDelivery): string[] => {
    const { id, event, attempts, createdAt } = delivery;
    const last = attempts.at(-1);
    const answer = last ? `${last.responseStatus ?? ''} ${last.detail}`.trim() : '';
    return [
      id,
      event.type,
      status(describeDelivery(delivery).state),
      String(attempts.length),
      ago(createdAt),
      plain(answer).slice(0, 140),
    ];
  };
  return table(['ID', 'EVENT', 'STATUS', 'TRIES', 'CREATED', 'LAST ANSWER'], all.map(row));
}

async function create(context: Context, url: string, { events }: { events?: WebhookEventType[] }): Promise<void> {
  const answer = await context.client.send('createWebhook', {
    projectId: await context.projectId(),
    body: { url, events },
  });
  context.print(answer, (webhook) =>
    sections(
      webhookTable([webhook]),
      `Its signing secret is shown only now:\n  ${webhook.signingSecret}`,
      `Try it with:\n  berthage webhook test ${webhook.id}`,
    ),
  );
}

async function remove(context: Context, webhookId: string, { yes }: { yes?: boolean }): Promise<void> {
  const projectId = await context.projectId();
  await context.confirm(`Delete ${webhookId}, with the deliveries that still wait?`, yes);
  context.print(await context.client.send('deleteWebhook', { projectId, webhookId }), () => `${webhookId} is deleted.`);
}

async function sendTest(context: Context, webhookId: string): Promise<void> {
  const target = { projectId: await context.projectId(), webhookId };
  const { id } = await context.client.call('testWebhook', target);
  for (const deadline = Date.now() + WAIT_FOR_TEST_MS; Date.now() < deadline; await pause(POLL_MS)) {
    const { items } = await context.client.call('listWebhookDeliveries', target);
    const delivery = items.find((one) => one.id === id && one.attempts.length > 0);
    if (delivery === undefined) continue;
    if (delivery.status !== 'delivered') context.markFailed();
    return context.print({ body: [delivery], text: JSON.stringify(delivery) }, deliveryTable);
  }
  throw new Failure(`${id} has not been tried yet. Follow it with "berthage webhook deliveries ${webhookId}".`);
}

async function deliveries(
  context: Context,
  webhookId: string,
  options: { status?: DeliveryStatus; limit: number },
): Promise<void> {
  const query = { status: options.status, limit: options.limit };
  const answer = await context.client.send('listWebhookDeliveries', {
    projectId: await context.projectId(),
    webhookId,
    query,
  });
  context.print(answer, ({ items }) => deliveryTable(items));
}

async function retry(context: Context, webhookId: string, deliveryId: string): Promise<void> {
  const answer = await context.client.send('retryWebhookDelivery', {
    projectId: await context.projectId(),
    webhookId,
    deliveryId,
  });
  context.print(answer, () => `${deliveryId} is being sent again.`);
}
