import { createHash } from 'node:crypto';
import {
  type BodyOf,
  fieldErrors,
  type Operation,
  type OperationName,
  operations,
  type ParamsOf,
  type QueryOf,
} from '@berthage/contracts';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { z } from 'zod';
import type { IdempotencyKey } from '../idempotency.store';
import { Problem } from '../problem';
import type { Settings } from '../settings';
import { readBody } from './read-body';

const KIB = 1024;
const NOTHING = z.strictObject({});
const DEPLOYS = new Set<OperationName>(['deploy', 'promote', 'rollBack']);
const CARRY_PAYLOADS = new Set<OperationName>([
  'submitRun',
  'submitRunBatch',
  'setSchedule',
  'startExperiment',
  'resolveStep',
  'signalRun',
]);

/** A request that has been checked against its operation. */
export interface Input<Name extends OperationName> {
  params: ParamsOf<Name>;
  query: QueryOf<Name>;
  body: BodyOf<Name>;
  /** The body as it was sent, for payloads that are stored unparsed. */
  bodyText: string;
  idempotency: IdempotencyKey | undefined;
  request: FastifyRequest;
  reply: FastifyReply;
}

export async function readInput<Name extends OperationName>(
  name: Name,
  request: FastifyRequest,
  reply: FastifyReply,
  settings: Settings,
): Promise<Input<Name>> {
  const operation: Operation = operations[name];
  const params = request.params as ParamsOf<Name>;
  for (const [field, value] of Object.entries<string>(params)) {
    // A schedule is named by the request that makes it, so "not found" would not say what is wrong.
    if (name === 'setSchedule' && field === 'name' && !/^[\w-]{1,100}$/.test(value))
      throw Problem.invalid({ field, message: 'must be 1 to 100 letters, digits, hyphens or underscores' });
    if (!/^[\w-]+$/.test(value)) throw Problem.notFound(JSON.stringify(value));
  }
  const query = check(operation.query ?? NOTHING, { ...(request.query as object) }, name);

  let body: unknown;
  let bodyText = '';
  if (operation.body !== 'archive' && request.method !== 'GET' && request.method !== 'HEAD') {
    bodyText = await readBody(request.raw, maxBodyBytes(name, settings));
    body = check(operation.body ?? NOTHING, parseJson(bodyText, request), name);
  }
  return {
    params,
    query,
    body,
    bodyText,
    idempotency: idempotencyOf(request, bodyText),
    request,
    reply,
  } as Input<Name>;
}

function maxBodyBytes(name: OperationName, { maxPayloadBytes }: Settings): number {
  // A step can bring an input and a result, each doubled by escaping, on top of a full batch of smaller ones.
  if (name === 'workerRecord' || name === 'workerEmit') return 4 * maxPayloadBytes + 8 * KIB * KIB;
  return CARRY_PAYLOADS.has(name) ? maxPayloadBytes + 64 * KIB : KIB * KIB;
}

function parseJson(text: string, request: FastifyRequest): unknown {
  if (text === '') return {};
  if (!/^application\/([\w.-]+\+)?json\s*(;|$)/i.test(request.headers['content-type'] ?? '')) {
    throw new Problem('UNSUPPORTED_MEDIA_TYPE', 'Send the body as JSON, with "Content-Type: application/json".');
  }
  try {
    return JSON.parse(text);
  } catch (error) {
    // The parser quotes the body, which may hold a secret.
    const cause = (error as Error).message.replace(/(^|, )(\.\.\.)?".*$/s, '');
    throw Problem.invalid({ field: 'body', message: cause === '' ? 'is not JSON' : `is not JSON (${cause})` });
  }
}

function check(schema: z.ZodType, value: unknown, name: OperationName): unknown {
  const result = schema.safeParse(value);
  if (!result.success) throw Problem.invalid(...fieldErrors(result.error, { isDeploy: DEPLOYS.has(name) }));
  return result.data;
}

function idempotencyOf(request: FastifyRequest, bodyText: string): IdempotencyKey | undefined {
  const key = request.headers['idempotency-key'];
  if (key === undefined || request.method !== 'POST') return undefined;
  if (typeof key !== 'string' || !/^[\x20-\x7e]{1,255}$/.test(key)) {
    throw Problem.invalid({ field: 'Idempotency-Key', message: 'must be 1 to 255 printable ASCII characters' });
  }
  // The query is left out: a client that asks again may wait for longer, and a dry run uses up no key.
  const [path] = request.url.split('?');
  return {
    key,
    fingerprint: createHash('sha256')
      .update(`${path ?? ''}\n`)
      .update(bodyText)
      .digest('base64url'),
  };
}
