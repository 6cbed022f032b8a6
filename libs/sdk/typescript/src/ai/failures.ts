// A step's error comes back as a StepError. These functions carry through the journal what the AI SDK needs beyond that.
import { ATTACHMENT, errorFrom, isError, recordOf } from '../execution/error-record.js';
import { decodeValue } from '../execution/values.js';
import { tryEncode } from './try-encode.js';

interface ProviderFields {
  data?: unknown;
  responseHeaders?: Record<string, string>;
  errors?: unknown[];
}

interface Attachment<Details> {
  details: Details;
  fields?: ProviderFields;
  /** What was thrown, if that was not an error. */
  thrown?: { value: unknown };
}

/** The error for a step to throw, so that `readFailure` gives back `thrown` and `details`. */
export function failureOf(thrown: unknown, details: object): Error {
  const attachment: Attachment<object> = isError(thrown)
    ? { details, fields: providerFieldsOf(thrown) }
    : { details, thrown: { value: thrown } };
  const json = tryEncode(attachment)?.json;
  return Object.assign(errorFrom(recordOf(thrown)), json !== '{"details":{}}' && { [ATTACHMENT]: json });
}

export function readFailure<Details>(error: unknown): { thrown: unknown; details: Partial<Details> } {
  if (!isError(error)) return { thrown: error, details: {} };
  const json: unknown = Reflect.get(error, ATTACHMENT);
  Reflect.deleteProperty(error, ATTACHMENT);
  const {
    details = {},
    fields,
    thrown,
  } = (decodeValue(json as string | undefined) ?? {}) as Partial<Attachment<Details>>;
  return { thrown: thrown ? thrown.value : Object.assign(error, fields), details };
}

/** A copy to record as a value. It leaves out the request, which holds the whole conversation. */
export function storableError(thrown: unknown): unknown {
  return isError(thrown) ? Object.assign(errorFrom(recordOf(thrown)), providerFieldsOf(thrown)) : thrown;
}

export function storableHeaders(headers: Record<string, string> | undefined): Record<string, string> | undefined {
  return headers && Object.fromEntries(Object.entries(headers).filter(([name]) => name.toLowerCase() !== 'set-cookie'));
}

/** Gives a recorded error the symbols by which `APICallError.isInstance` and its like know their own. */
export function markErrorClass(error: unknown): unknown {
  if (!isError(error)) return error;
  const family = familyOf(error);
  if (family) Object.assign(error, { [Symbol.for(family)]: true, [Symbol.for(`${family}.${error.name}`)]: true });
  const { errors = [] } = error as ProviderFields;
  if (error.name === 'AI_RetryError') Object.assign(error, { lastError: errors.map(markErrorClass).at(-1) });
  markErrorClass(error.cause);
  return error;
}

function familyOf({ name }: Error): string | undefined {
  if (/^AI_\w+$/.test(name)) return 'vercel.ai.error';
  return /^Gateway\w+Error$/.test(name) ? 'vercel.ai.gateway.error' : undefined;
}

function providerFieldsOf(error: Error): ProviderFields | undefined {
  if (familyOf(error) === undefined) return undefined;
  const { data, responseHeaders, errors } = error as ProviderFields;
  return { data, responseHeaders: storableHeaders(responseHeaders), errors: errors?.map(storableError) };
}
