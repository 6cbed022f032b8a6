import { inspect, types } from 'node:util';
import { StepError } from '../errors.js';

const MAX_TEXT_LENGTH = 8000;
const MAX_FIELDS = 20;
const MAX_SHORT_FIELD_LENGTH = 1000;
/** The most inner errors that are recorded, counting causes and the members of AggregateErrors together. */
const MAX_INNER_ERRORS = 8;

/** A field of a step's error that is recorded at any length that fits. The AI SDK adapter keeps JSON there. */
export const ATTACHMENT = '$attachment';

/** What the journal keeps of an error. Objects in its fields are left out, since they often hold requests with their keys. */
export interface ErrorRecord {
  [field: string]: unknown;
  name: string;
  message: string;
  stack?: string;
  cause?: unknown;
  errors?: unknown;
}

export function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}

/** Shortens a text, and never cuts between the halves of a surrogate pair. */
export function shorten(text: string, length = MAX_TEXT_LENGTH): string {
  return text.length <= length ? text : `${text.slice(0, length).replace(/[\ud800-\udbff]$/, '')}…`;
}

/** Describes a thrown value as an error. Anything can be thrown, including an error whose fields are not strings. */
export function describe(thrown: unknown): { name: string; message: string; stack?: string } {
  const asText = (value: unknown): string => shorten(typeof value === 'string' ? value : inspect(value));
  if (!isError(thrown)) return { name: 'Error', message: asText(thrown) };
  return {
    name: asText(thrown.name),
    message: asText(thrown.message),
    stack: thrown.stack === undefined ? undefined : asText(thrown.stack),
  };
}

export function recordOf(thrown: unknown, seen = new Set<unknown>()): ErrorRecord {
  if (!isError(thrown)) return describe(thrown);
  seen.add(thrown);
  const inner = (value: unknown): unknown => {
    if (!isError(value)) return typeof value === 'object' && value !== null ? plainFieldsOf(value) : plain(value);
    return seen.has(value) || seen.size > MAX_INNER_ERRORS ? undefined : recordOf(value, seen);
  };
  const record: ErrorRecord = { ...plainFieldsOf(thrown), ...describe(thrown), cause: inner(thrown.cause) };
  const { errors } = thrown as { errors?: unknown };
  if (Array.isArray(errors)) record.errors = errors.slice(0, MAX_INNER_ERRORS).flatMap((one) => inner(one) ?? []);
  return record;
}

/**
 * A workflow may pass an error on to a tool, whose key is made from the JSON of its input. That key must be the one that
 * 0.1.0 made, so by default only the fields that 0.1.0 kept are enumerable.
 */
export function errorFrom(record: ErrorRecord, enumerable = shortFieldsOf(record)): StepError {
  const inner = (value: unknown): unknown => (isRecord(value) ? errorFrom(value) : value);
  const error = Object.assign(new StepError(record.message), enumerable);
  for (const [name, field] of Object.entries(record)) {
    if (Object.hasOwn(enumerable, name)) continue;
    const value = Array.isArray(field) ? field.map(inner) : inner(field);
    Object.defineProperty(error, name, { value, writable: true, configurable: true });
  }
  return error;
}

export function encodeError(thrown: unknown, maxBytes: number): string {
  const record = recordOf(thrown);
  if (thrown instanceof StepError) record[ATTACHMENT] = Reflect.get(thrown, ATTACHMENT);
  const { tookEffect, name, message } = record;
  const fitting = [record, shortFieldsOf(record)]
    .map((fields) => JSON.stringify(fields))
    .find((json) => Buffer.byteLength(json) <= maxBytes);
  return (
    fitting ??
    JSON.stringify({
      tookEffect: tookEffect === true || undefined,
      name: shorten(name, 40),
      message: shorten(message, 100),
    })
  );
}

/** The message and the stack of a failed run, each with the error's causes. */
export function summarize(thrown: unknown): { message: string; stack: string | undefined } {
  const record = recordOf(thrown);
  let { stack } = record;
  let message = titleOf(record);
  for (const cause of causesOf(record)) {
    const text = isRecord(cause) ? cause.message : typeof cause === 'string' ? cause : JSON.stringify(cause);
    // Many libraries already repeat the cause in their own message.
    if (!message.includes(text)) message += `; caused by ${isRecord(cause) ? titleOf(cause) : text}`;
    if (isRecord(cause) && stack && cause.stack) stack += `\nCaused by: ${cause.stack}`;
  }
  return { message: shorten(message, 2 * MAX_TEXT_LENGTH), stack: stack && shorten(stack, 2 * MAX_TEXT_LENGTH) };
}

function causesOf({ cause, errors }: ErrorRecord): unknown[] {
  return [...(Array.isArray(errors) ? errors.filter(isRecord) : []), cause].flatMap((inner) =>
    isRecord(inner) ? [inner, ...causesOf(inner)] : (inner ?? []),
  );
}

function titleOf({ name, message }: ErrorRecord): string {
  return name === 'Error' ? message : `${name}: ${message}`;
}

function isRecord(value: unknown): value is ErrorRecord {
  const { name, message } = (value ?? {}) as Partial<ErrorRecord>;
  return typeof name === 'string' && typeof message === 'string';
}

function plain(value: unknown): unknown {
  if (typeof value === 'string') return shorten(value);
  // The `stderr` of a failed `execSync` is a Buffer.
  if (Buffer.isBuffer(value)) return shorten(value.toString('utf8', 0, 4 * MAX_TEXT_LENGTH));
  return typeof value === 'number' || typeof value === 'boolean' ? value : undefined;
}

/**
 * The fields that are worth recording. Long ones, such as a command's `stderr`, are counted apart, so that they crowd
 * out no short one.
 */
function plainFieldsOf(value: object): Record<string, unknown> {
  const names = value instanceof StepError ? Object.getOwnPropertyNames(value) : Object.keys(value);
  const fields = names
    .map((name): [string, unknown] => [name, plain((value as Record<string, unknown>)[name])])
    .filter(([, field]) => field !== undefined);
  const [short, long] = [fields.filter(([, field]) => isShort(field)), fields.filter(([, field]) => !isShort(field))];
  return Object.fromEntries([...short.slice(0, MAX_FIELDS), ...long.slice(0, MAX_FIELDS)]);
}

function shortFieldsOf(record: ErrorRecord): Record<string, unknown> {
  const isKept = ([name, field]: [string, unknown]): boolean =>
    isShort(field) || name === 'message' || name === 'stack';
  return Object.fromEntries(Object.entries(record).filter(isKept));
}

function isShort(field: unknown): boolean {
  return typeof field === 'string' ? field.length <= MAX_SHORT_FIELD_LENGTH : typeof field !== 'object';
}
