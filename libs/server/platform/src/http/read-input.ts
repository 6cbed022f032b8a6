import { createHash } from 'node:crypto';
import {
  type BodyOf,
  countOf,
  fieldErrors,
  measureJson,
  type Operation,
  type OperationName,
  operations,
  type ParamsOf,
  type QueryOf,
  SecretName,
  Slug,
} from '@berthage/contracts';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { z } from 'zod';
import type { IdempotencyKey } from '../idempotency.store';
import { Problem } from '../problem';
import type { Settings } from '../settings';
import { readBody, SMALL_BODY_BYTES } from './read-body';
import { maxBodyBytes, maxBodyValues, presumedAnswerBytes } from './request-limits';
import type { RequestShare } from './shares/request-share';
import { shareOf } from './shares/share-requests';

const NOTHING = z.strictObject({});
const DEPLOYS = new Set<OperationName>(['deploy', 'promote', 'rollBack']);
/** Their query says which runs they act on, so it is part of what an idempotency key stands for. */
const SELECT_BY_QUERY = new Set<OperationName>(['retryRuns', 'cancelRuns']);
/** These name in their path the thing that they make, so "not found" would not say what is wrong with a bad name. */
const NEW_NAMES: Partial<Record<OperationName, z.ZodType>> = {
  putPlan: Slug,
  setProjectSecret: SecretName,
  setEnvironmentSecret: SecretName,
  setSchedule: z.string().regex(/^[\w-]{1,100}$/, 'must be 1 to 100 letters, digits, hyphens or underscores'),
};
/** In a longer body, checking ends at the first wrong field. A list of 20,000 empty objects would otherwise cost 180,000 errors. */
const MAX_FULLY_CHECKED_LENGTH = 2048;
/** How deep a request's own fields may lie around a payload. */
const ENVELOPE_DEPTH = 8;
const MEMORY_PER_VALUE_BYTES = 32;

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
  share: RequestShare;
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
    const [issue] = (field === 'name' ? NEW_NAMES[name]?.safeParse(value).error?.issues : undefined) ?? [];
    if (issue) throw Problem.invalid({ field, message: issue.message });
    if (!/^[\w-]+$/.test(value)) throw Problem.notFound(JSON.stringify(value));
  }
  const query = check(operation.query ?? NOTHING, { ...(request.query as object) }, name);

  const share = shareOf(request);
  let body: unknown;
  let bodyText = '';
  if (operation.body !== 'archive' && request.method !== 'GET' && request.method !== 'HEAD') {
    const schema = operation.body ?? NOTHING;
    const text = (bodyText = await readBody(request.raw, maxBodyBytes(name, settings), share));
    const parse = (): unknown => {
      checkShape(name, text, settings, share);
      return check(
        schema,
        parseJson(text, request.headers['content-type']),
        name,
        text.length > MAX_FULLY_CHECKED_LENGTH,
      );
    };
    body = text.length > SMALL_BODY_BYTES ? share.timed(parse) : parse();
  }
  const answerBytes = presumedAnswerBytes(name, query as object, settings);
  if (answerBytes !== undefined) await share.reserveUpTo(answerBytes);
  return {
    params,
    query,
    body,
    bodyText,
    idempotency: idempotencyOf(request, SELECT_BY_QUERY.has(name) ? JSON.stringify(query) + bodyText : bodyText),
    request,
    reply,
    share,
  } as Input<Name>;
}

/** As `readInput`, for the small body of an operation that has come as a message on a lasting request. */
export async function readMessage<Name extends OperationName>(
  name: Name,
  text: string,
  settings: Settings,
  share: RequestShare,
): Promise<BodyOf<Name>> {
  const { body: schema } = operations[name] as { body: z.ZodType };
  checkShape(name, text, settings, share);
  const body = check(schema, parseJson(text, 'application/json'), name, true) as BodyOf<Name>;
  const answerBytes = presumedAnswerBytes(name, {}, settings);
  if (answerBytes !== undefined) await share.reserveUpTo(answerBytes);
  return body;
}

/** Parsing costs far more than counting, so what would be refused for its shape is refused first. */
function checkShape(name: OperationName, text: string, { maxPayloadDepth }: Settings, share: RequestShare): void {
  const maxDepth = maxPayloadDepth + ENVELOPE_DEPTH;
  if (text.length <= maxDepth) return;
  const { depth, values, lastKey } = measureJson(text, maxDepth);
  if (depth > maxDepth)
    throw Problem.invalid({
      field: lastKey ?? 'body',
      message: `is nested deeper than the limit of ${maxPayloadDepth}`,
    });
  if (values > maxBodyValues(name))
    throw new Problem(
      'PAYLOAD_TOO_LARGE',
      `The request body holds more than the limit of ${countOf(maxBodyValues(name), 'value')}.`,
    );
  if (text.length > SMALL_BODY_BYTES) share.hold(values * MEMORY_PER_VALUE_BYTES);
}

function parseJson(text: string, contentType = ''): unknown {
  if (text === '') return {};
  if (!/^application\/([\w.-]+\+)?json\s*(;|$)/i.test(contentType)) {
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

function check(schema: z.ZodType, value: unknown, name: OperationName, abortEarly = false): unknown {
  // Zod has this option for its own `validate`, so a test checks that it still works here.
  const context: z.core.ParseContextInternal<z.core.$ZodIssue> = { abortEarly };
  const result = schema.safeParse(value, abortEarly ? context : undefined);
  if (!result.success) throw Problem.invalid(...fieldErrors(result.error, { isDeploy: DEPLOYS.has(name) }));
  return result.data;
}

function idempotencyOf(request: FastifyRequest, bodyText: string): IdempotencyKey | undefined {
  const { method, url, headers } = request;
  const key = headers['idempotency-key'];
  if (key === undefined || method === 'GET' || method === 'HEAD') return undefined;
  const isWellFormed = typeof key === 'string' && /^[\x20-\x7e]{1,255}$/.test(key);
  const fingerprintOf = (target: string): string =>
    createHash('sha256').update(`${target}\n`).update(bodyText).digest('base64url');

  // 0.1.0 ignored the header on the other methods, so there it is never a ground for refusing a request.
  if (method !== 'POST')
    return isWellFormed ? { key, fingerprint: fingerprintOf(`${method} ${url}`), isPerRequest: true } : undefined;
  if (!isWellFormed)
    throw Problem.invalid({ field: 'Idempotency-Key', message: 'must be 1 to 255 printable ASCII characters' });
  // The query is left out: a client that asks again may wait for longer, and a dry run uses up no key.
  return { key, fingerprint: fingerprintOf(url.split('?')[0] ?? '') };
}
