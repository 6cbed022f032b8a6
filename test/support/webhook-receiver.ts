import { text } from 'node:stream/consumers';
import { WebhookEvent } from '@berthage/contracts';
import { Webhook } from 'standardwebhooks';
import { loopbackServer } from './loopback-server';
import { until } from './wait';

/** A receiver that holds each request to the reference verifier. `answer(response, number)` may do otherwise than 204. */
export async function receiver(agent, { events, answer = (response) => response.writeHead(204).end() } = {}) {
  const received = [];
  const url = await loopbackServer(async (request, response) => {
    const event = WebhookEvent.parse(new Webhook(webhook.signingSecret).verify(await text(request), request.headers));
    answer(response, received.push({ id: request.headers['webhook-id'], ...event }));
  });
  const webhook = await agent.call('createWebhook', { body: { url, events } });
  const deliveries = async () => (await agent.call('listWebhookDeliveries', { webhookId: webhook.id })).items;
  const got = (count) =>
    until(
      () => received,
      ({ length }) => length >= count,
    );
  const settled = async () =>
    (await until(deliveries, (all) => all.length > 0 && all.every(({ status }) => status !== 'pending')))[0];
  return { ...webhook, received, got, settled };
}
