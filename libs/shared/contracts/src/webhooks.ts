import { z } from 'zod';
import { AllocationSite } from './autopsy';
import { Id, Slug, text, Timestamp } from './common';
import { DeploymentError, DeploymentReason, DeploymentStatus } from './deployments';
import { GrowthRefusal } from './growth';
import { WEBHOOK_EVENT_TYPES } from './names';
import { IncidentSummary, RunError } from './runs';
import { Size } from './sizes';

export const OutboundUrl = z
  .string()
  .trim()
  .pipe(text(2000))
  .refine((url) => /^https?:\/\//i.test(url) && URL.canParse(url), {
    error: 'must be a URL that starts with https://',
    abort: true,
  })
  .refine((url) => new URL(url).username + new URL(url).password === '', 'must not hold a user name or a password');

const Where = z.object({ projectId: Id, environment: Slug });
const OfRun = Where.extend({ runId: Id, workflow: z.string() });
const OfGrowth = Where.extend({ workerId: Id, fromMib: z.int(), size: Size });
const event = <Type extends string, Data extends z.ZodType>(
  type: Type,
  data: Data,
): z.ZodObject<{ type: z.ZodLiteral<Type>; timestamp: typeof Timestamp; data: Data }> =>
  z.object({ type: z.literal(type), timestamp: Timestamp, data });

/** The body of a delivery. */
export const WebhookEvent = z
  .discriminatedUnion('type', [
    event(
      'incident.opened',
      IncidentSummary.omit({ id: true, status: true, createdAt: true })
        // A delivery that 0.1.0 made has neither.
        .partial({ cause: true, summary: true })
        .extend({ incidentId: Id }),
    ),
    event(
      'run.held',
      OfRun.extend({ calls: z.array(z.object({ stepId: z.string(), name: z.string(), idempotencyKey: z.string() })) }),
    ),
    event(
      'run.waiting',
      OfRun.extend({ signals: z.array(z.object({ stepId: z.string(), name: z.string(), wakeAt: Timestamp })) }),
    ),
    event('run.failed', OfRun.extend({ error: RunError.omit({ stack: true }) })),
    event(
      'rollout.finished',
      Where.extend({
        deploymentId: Id,
        reason: DeploymentReason,
        status: DeploymentStatus.exclude(['rolling_out']),
        error: DeploymentError.omit({ lastLogLines: true }).nullable(),
      }),
    ),
    event(
      'leak.found',
      Where.extend({
        workerId: Id,
        artifactId: Id.nullable(),
        leakMibPerRun: z.number(),
        sites: z.array(AllocationSite),
      }),
    ),
    event('worker.grown', OfGrowth),
    event('worker.growth_refused', OfGrowth.extend({ refusal: GrowthRefusal })),
    event('webhook.test', z.object({ projectId: Id, webhookId: Id })),
  ])
  .meta({ id: 'WebhookEvent' });
export type WebhookEvent = z.infer<typeof WebhookEvent>;

export const NewWebhook = z.strictObject({
  url: OutboundUrl,
  events: z
    .array(z.enum(WEBHOOK_EVENT_TYPES))
    .min(1)
    .max(20)
    .optional()
    .meta({ description: 'By default, the first four.' }),
});
export type NewWebhook = z.infer<typeof NewWebhook>;

export const Webhook = z
  .object({
    id: Id,
    projectId: Id,
    url: z.string(),
    events: z.array(z.enum(WEBHOOK_EVENT_TYPES)),
    createdAt: Timestamp,
  })
  .meta({ id: 'Webhook' });
export type Webhook = z.infer<typeof Webhook>;

export const CreatedWebhook = Webhook.extend({ signingSecret: z.string().meta({ description: 'Shown only here.' }) });
export type CreatedWebhook = z.infer<typeof CreatedWebhook>;

export const DeliveryStatus = z.enum(['pending', 'delivered', 'failed']);
export type DeliveryStatus = z.infer<typeof DeliveryStatus>;

export const DeliveryAttempt = z.object({
  at: Timestamp,
  durationMs: z.int(),
  responseStatus: z.int().nullable(),
  detail: z.string().meta({ description: 'The start of the answer, or why there was none.' }),
});
export type DeliveryAttempt = z.infer<typeof DeliveryAttempt>;

export const WebhookDelivery = z
  .object({
    id: Id.meta({ description: 'Its `webhook-id` header.' }),
    webhookId: Id,
    event: WebhookEvent,
    status: DeliveryStatus,
    attempts: z.array(DeliveryAttempt).meta({ description: 'The latest 20.' }),
    nextAttemptAt: Timestamp.nullable(),
    createdAt: Timestamp,
  })
  .meta({ id: 'WebhookDelivery' });
export type WebhookDelivery = z.infer<typeof WebhookDelivery>;

export const EndpointRequest = z.strictObject({
  url: OutboundUrl,
  timeoutMs: z
    .int()
    .min(1000, 'must be at least a second')
    .max(3_600_000, 'must be at most an hour')
    .optional()
    .meta({ description: 'How long one call may last. At first, 5 minutes.' }),
  rotateSecret: z.boolean().default(false),
});
export type EndpointRequest = z.infer<typeof EndpointRequest>;

/** Where a serverless environment's runs are sent. */
export const ServerlessEndpoint = z
  .object({
    url: z.string(),
    timeoutMs: z.int(),
    signingSecret: z.string().nullable().meta({ description: 'Shown only when it is made.' }),
    lastFailure: z
      .object({ at: Timestamp, evidence: z.string() })
      .nullable()
      .meta({ description: 'Set if the latest call failed.' }),
    updatedAt: Timestamp,
  })
  .meta({ id: 'ServerlessEndpoint' });
export type ServerlessEndpoint = z.infer<typeof ServerlessEndpoint>;
