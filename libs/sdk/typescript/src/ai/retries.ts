// Retries happen inside the model's step. The AI SDK's own would each be a step that a timer starts, and parallel
// branches would then number their steps differently on a replay.
import { setTimeout as pause } from 'node:timers/promises';
import { isError, recordOf } from '../execution/error-record.js';

const FIRST_RETRY_DELAY_MS = 2000;
const MAX_RETRY_AFTER_MS = 600_000;
/** A longer `Retry-After` is worth a replay, so the run may leave its worker for it. */
const MAX_PAUSE_MS = 10_000;

type Headers = Partial<Record<string, string>>;

interface ProviderError {
  isRetryable?: unknown;
  responseHeaders?: Headers;
  cause?: ProviderError;
}

/** An error that came as a part of a stream. `answer` is the stream's content, which stands if there is no further try. */
export class ErrorInStream<Answer> extends Error {
  constructor(
    readonly error: unknown,
    readonly answer: Answer,
    readonly responseHeaders: Headers | undefined,
  ) {
    super('The stream held an error.');
  }
}

interface LongWaits {
  /** The tries that were made before the last long wait. */
  earlierTries?: number;
  /** Turns a delay into a wait off the worker, by throwing. It returns if the step cannot do that. */
  leaveFor?: ((delayMs: number, tries: number) => void) | undefined;
}

export async function retrying<Result>(
  ask: () => Promise<Result>,
  maxRetries: number,
  signal: AbortSignal,
  isVersion6: boolean,
  { earlierTries = 0, leaveFor }: LongWaits = {},
): Promise<Result> {
  const errors: unknown[] = [];
  for (let retries = earlierTries; ; retries++) {
    try {
      return await ask();
    } catch (error) {
      if (signal.aborted) throw error;
      const isInStream = error instanceof ErrorInStream;
      const { isRetryable, responseHeaders, cause } = (error ?? {}) as ProviderError;
      const mayRetry = isInStream ? isTransient(error.error) : isRetryable === true;
      errors.push(isInStream ? error.error : error);
      if (!mayRetry || retries >= maxRetries)
        throw isInStream || retries === 0 ? error : retryError(errors, retries + 1, retries >= maxRetries, isVersion6);
      // The gateway wraps the error that has the headers.
      const askedMs = retryAfterMs(responseHeaders ?? cause?.responseHeaders ?? {}, Date.now());
      if (askedMs !== undefined && askedMs > MAX_PAUSE_MS) leaveFor?.(askedMs, retries + 1);
      await pause(askedMs ?? FIRST_RETRY_DELAY_MS * 2 ** retries, undefined, { signal });
    }
  }
}

/** The wait that a response asks for, in milliseconds, in seconds or as a date, if that is one to honour. */
export function retryAfterMs(headers: Headers, nowMs: number): number | undefined {
  const header = (name: string): string =>
    Object.entries(headers).find(([key]) => key.toLowerCase() === name)?.[1] ?? '';
  const after = header('retry-after');
  const askedMs = [parseFloat(header('retry-after-ms')), parseFloat(after) * 1000, Date.parse(after) - nowMs].find(
    (ms) => !Number.isNaN(ms),
  );
  return askedMs !== undefined && askedMs >= 0 && askedMs <= MAX_RETRY_AFTER_MS ? askedMs : undefined;
}

/** In a stream, many providers pass on the API's own error object, which may be nested and seldom says `isRetryable`. */
export function isTransient(error: unknown): boolean {
  type Fields = Partial<Record<string, unknown>>;
  const outer = (error ?? {}) as Fields & { response?: Fields };
  if (isError(error)) return outer.isRetryable === true;
  const fields: Fields = { ...outer, ...((outer.response?.error ?? outer.error) as Fields | undefined) };
  const stated = fields.isRetryable ?? fields.is_retryable;
  if (typeof stated === 'boolean') return stated;
  const status = [fields.statusCode, fields.status_code, fields.status, fields.code]
    .map(Number)
    .find((code) => code >= 400 && code <= 599);
  if (status !== undefined) return status >= 500 || [408, 409, 429].includes(status);
  const words = [fields.type, fields.code, fields.message].filter((field) => typeof field === 'string').join(' ');
  return /overloaded|rate_limit|\bapi_error|server.error|service.unavailable/i.test(words);
}

/** What the AI SDK throws when its retries are over. It also has the last error's plain fields, such as `statusCode`. */
function retryError(errors: unknown[], tries: number, isExhausted: boolean, isVersion6: boolean): Error {
  const { name, message: text, stack, cause, ...fields } = recordOf(errors.at(-1));
  const last = isVersion6 ? text : `${name}: ${text}`;
  const message = isExhausted
    ? `Failed after ${tries} attempts. Last error: ${last}`
    : `Failed after ${tries} attempts with non-retryable error: '${last}'`;
  const reason = isExhausted ? 'maxRetriesExceeded' : 'errorNotRetryable';
  return Object.assign(new Error(message), fields, { name: 'AI_RetryError', reason, errors });
}
