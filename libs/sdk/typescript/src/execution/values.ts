import { inspect } from 'node:util';
import { formatBytes, nestingDepth, type Registered } from '@berthage/contracts';
import { StepError } from '../errors.js';

const POLICIES: readonly unknown[] = ['idempotent_retry', 'unknown_outcome', 'hold'];
const MAX_NAME_LENGTH = 200;
const MAX_TEXT_LENGTH = 8000;
const MAX_ERROR_FIELDS = 20;

export type Limits = Pick<Registered, 'maxPayloadBytes' | 'maxPayloadDepth'>;

export function checkName(what: string, name: unknown): void {
  if (
    typeof name === 'string' &&
    name.length > 0 &&
    name.length <= MAX_NAME_LENGTH &&
    name.isWellFormed() &&
    !name.includes('\0')
  )
    return;
  throw new TypeError(
    `A ${what}'s name must be 1 to ${MAX_NAME_LENGTH} characters, with no NUL or lone surrogate, not ${inspect(name, { maxStringLength: 60 })}.`,
  );
}

export function checkTool(tool: unknown): void {
  const { name, recoveryPolicy, run, retry } = (tool ?? {}) as Record<string, unknown>;
  if (typeof run !== 'function' || recoveryPolicy === undefined) {
    throw new TypeError(
      `${typeof name === 'string' ? name : inspect(tool)} is not a tool. Make one with tool(name, options, function).`,
    );
  }
  checkName('tool', name);
  if (!POLICIES.includes(recoveryPolicy)) {
    throw new TypeError(
      `The recoveryPolicy of ${String(name)} must be one of ${POLICIES.join(', ')}, not ${inspect(recoveryPolicy)}.`,
    );
  }
  checkRetry(String(name), retry);
}

export function checkStep(name: string, run: unknown, options: { retry?: unknown } | undefined): void {
  if (typeof run !== 'function')
    throw new TypeError(`The step ${name} needs a function, not its result: ctx.step(name, () => ...).`);
  // With a recoveryPolicy here, its author would take the step for one that is never repeated.
  const unknown = Object.keys(options ?? {}).find((option) => option !== 'retry');
  if (unknown !== undefined)
    throw new TypeError(`The step ${name} has an unknown option ${unknown}. Its only option is retry.`);
  checkRetry(name, options?.retry);
}

function checkRetry(name: string, retry: unknown): void {
  if (!retry) return;
  const { maxAttempts, delayMs = 0, ...others } = retry as Record<string, unknown>;
  if (typeof maxAttempts !== 'number' || typeof delayMs !== 'number' || Object.keys(others).length > 0)
    throw new TypeError(`The retry of ${name} must be like { maxAttempts: 3, delayMs: 1000 }, not ${inspect(retry)}.`);
}

/** Undefined stays undefined. `what` names the value in the error, such as "The result of plan". */
export function encode(what: string, value: unknown, { maxPayloadBytes, maxPayloadDepth }: Limits): string | undefined {
  let json;
  try {
    json = JSON.stringify(value) as string | undefined;
  } catch (error) {
    throw new TypeError(`${what} cannot be stored as JSON: ${describe(error).message.split('\n')[0] ?? ''}`, {
      cause: error,
    });
  }
  if (json === undefined) return undefined;
  const bytes = Buffer.byteLength(json);
  if (bytes > maxPayloadBytes)
    throw new RangeError(
      `${what} is ${formatBytes(bytes)}, which is above the limit of ${formatBytes(maxPayloadBytes)}.`,
    );
  if (json.length > 2 * maxPayloadDepth && nestingDepth(json) > maxPayloadDepth) {
    throw new RangeError(`${what} is nested deeper than the limit of ${maxPayloadDepth}.`);
  }
  return json;
}

export function decode(json: string | null | undefined): unknown {
  return json === null || json === undefined ? undefined : JSON.parse(json);
}

/** Never cuts between the halves of a surrogate pair. */
function shorten(text: string, length = MAX_TEXT_LENGTH): string {
  return text.length <= length ? text : `${text.slice(0, length).replace(/[\ud800-\udbff]$/, '')}…`;
}

/** Anything can be thrown, including an error whose fields are not strings. */
export function describe(thrown: unknown): { name: string; message: string; stack?: string } {
  const asText = (value: unknown): string => shorten(typeof value === 'string' ? value : inspect(value));
  if (!(thrown instanceof Error)) return { name: 'Error', message: asText(thrown) };
  return {
    name: asText(thrown.name),
    message: asText(thrown.message),
    stack: thrown.stack === undefined ? undefined : asText(thrown.stack),
  };
}

export function encodeError(thrown: unknown, { maxPayloadBytes }: Limits): string {
  const plainFields = Object.entries(thrown instanceof Error ? thrown : {})
    .filter(
      ([, value]) =>
        ['number', 'boolean'].includes(typeof value) || (typeof value === 'string' && value.length <= 1000),
    )
    .slice(0, MAX_ERROR_FIELDS);
  const { name, message, stack } = describe(thrown);
  const fields: Record<string, unknown> = Object.fromEntries(plainFields);
  const json = JSON.stringify({ ...fields, name, message, stack });
  return Buffer.byteLength(json) <= maxPayloadBytes
    ? json
    : JSON.stringify({
        tookEffect: fields.tookEffect === true || undefined,
        name: shorten(name, 40),
        message: shorten(message, 100),
      });
}

export function decodeError(json: string | null | undefined): StepError {
  const fields = decode(json) as { message: string };
  return Object.assign(new StepError(fields.message), fields);
}
