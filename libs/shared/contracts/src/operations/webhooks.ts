import { pageOf, PageQuery } from '../common';
import * as webhooks from '../webhooks';
import type { Operations } from './operation';

const access = 'administer';

export const webhookOperations = {
  listWebhooks: { summary: 'List webhooks', access, query: PageQuery, response: pageOf(webhooks.Webhook) },
  createWebhook: {
    summary: 'Add a webhook',
    access,
    body: webhooks.NewWebhook,
    response: webhooks.CreatedWebhook,
    status: 201,
  },
  deleteWebhook: { summary: 'Delete a webhook, with its deliveries', access },
  testWebhook: { summary: 'Send a test event', access, response: webhooks.WebhookDelivery, status: 202 },
  listWebhookDeliveries: {
    summary: 'List a webhook’s deliveries, newest first',
    access,
    query: PageQuery.extend({ status: webhooks.DeliveryStatus.optional() }),
    response: pageOf(webhooks.WebhookDelivery),
  },
  retryWebhookDelivery: {
    summary: 'Send a delivery again, now',
    access,
    response: webhooks.WebhookDelivery,
    status: 202,
  },

  getEndpoint: {
    summary: 'Get a serverless environment’s endpoint',
    // A URL may hold a secret, and whoever deploys can read an environment's secrets anyway.
    access: 'deploy',
    response: webhooks.ServerlessEndpoint,
  },
  setEndpoint: {
    summary: 'Set a serverless environment’s endpoint',
    access,
    body: webhooks.EndpointRequest,
    response: webhooks.ServerlessEndpoint,
  },
  clearEndpoint: { summary: 'Stop calling a serverless environment’s endpoint', access },
} as const satisfies Operations;
