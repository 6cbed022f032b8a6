import type { z } from 'zod';
import type { OperationName } from '../endpoints';
import { accessOperations } from './access';
import { accountOperations } from './account';
import { deploymentOperations } from './deployments';
import { healthOperations } from './health';
import { insightOperations } from './insights';
import { projectOperations } from './projects';
import { runOperations } from './runs';
import { scheduleOperations } from './schedules';
import { secretOperations } from './secrets';
import { sizeOperations } from './sizes';
import { webhookOperations } from './webhooks';
import { workerOperations } from './worker';
import type { Operation } from './operation';

export type { Operation } from './operation';

/** The one definition of the wire. The server validates by it, the client is typed by it, and OpenAPI is made from it. */
export const operations = {
  ...healthOperations,
  ...accountOperations,
  ...accessOperations,
  ...sizeOperations,
  ...projectOperations,
  ...deploymentOperations,
  ...secretOperations,
  ...runOperations,
  ...scheduleOperations,
  ...insightOperations,
  ...webhookOperations,
  ...workerOperations,
} as const satisfies Record<OperationName, Operation>;

type Part<Name extends OperationName, Key extends keyof Operation> =
  (typeof operations)[Name] extends Record<Key, infer Value> ? Value : undefined;
type Parsed<Schema> = Schema extends z.ZodType ? z.output<Schema> : undefined;

export type QueryOf<Name extends OperationName> = Parsed<Part<Name, 'query'>>;
export type BodyOf<Name extends OperationName> = Parsed<Part<Name, 'body'>>;
export type ResponseOf<Name extends OperationName> = Parsed<Part<Name, 'response'>>;

/** A body as a client writes it, before defaults are filled in. */
export type RequestBodyOf<Name extends OperationName> =
  Part<Name, 'body'> extends z.ZodType
    ? z.input<Part<Name, 'body'>>
    : Part<Name, 'body'> extends 'archive'
      ? AsyncIterable<Uint8Array> | { image: string }
      : undefined;
