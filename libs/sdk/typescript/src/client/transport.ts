import { explainProxyAnswer } from '@berthage/contracts';
import { BerthageError } from './errors.js';
import type { Repeatable } from './types.js';

/** The server speaks at least every 20 s on a wait or a stream, so a connection that is silent for longer is dead. */
const SILENCE_MS = 40_000;
/** How long failures may last. A server that has never answered is more likely a wrong address than an outage. */
const RETRY_FOR_MS = { firstContact: 5000, request: 30_000, wait: 600_000 };
const MAX_RETRY_DELAY_MS = 2000;

export interface Request extends Repeatable {
  path: string;
  query?: Record<string, string | number | boolean | Date | undefined>;
  headers?: Record<string, string>;
  /** A request with a body is a POST. */
  body?: object;
  /** Whether the request waits for a run, and so keeps trying through a longer outage. */
  isWait?: boolean;
}

/** A failure after which the request may be made again. */
class TransientFailure extends Error {
  constructor(
    readonly error: BerthageError,
    readonly retryAfterMs = 0,
  ) {
    super(error.message);
  }
}

/** Makes requests with `fetch`, and repeats each after a failure that may pass. */
export class Transport {
  private readonly url: string;
  private readonly authorization: string;
  private hasBeenAnswered = false;

  constructor(url: unknown, token: unknown) {
    if (typeof url !== 'string' || !/^\s*https?:\/\/[^\s/@]+(\/\S*)?\s*$/i.test(url))
      throw new TypeError("The url must be the server's address, such as https://berthage.example.com.");
    if (typeof token !== 'string' || !/^\s*[\x21-\x7e]+\s*$/.test(token))
      throw new TypeError('The token must be a service token, a personal key or a run token.');
    this.url = url.trim().replace(/\/+$/, '');
    this.authorization = `Bearer ${token.trim()}`;
  }

  async json<Answer>(request: Request): Promise<Answer> {
    // `randomUUID` is not used, because a browser offers it only over HTTPS.
    const idempotencyKey =
      request.body && (request.idempotencyKey ?? crypto.getRandomValues(new Uint32Array(4)).join('-'));
    const retry = this.retrier(request);
    for (let { query } = request; ;) {
      try {
        let text = '';
        for await (const part of this.read({ ...request, query, idempotencyKey }, 'application/json')) text += part;
        return JSON.parse(text) as Answer;
      } catch (error) {
        await retry(error);
        // The next try asks for an answer at once. Otherwise a proxy that cuts every wait short would pass for an outage.
        if (request.isWait) query = { ...query, wait: 0 };
      }
    }
  }

  /** A function that waits before the next try, or throws if there is to be none. Its time counts from its first call. */
  retrier({ signal, isWait }: Pick<Request, 'signal' | 'isWait'>): (error?: unknown) => Promise<void> {
    let failures = 0;
    let since: number | undefined;
    return async (error = this.unreachable(new Error('the answer ended early'))) => {
      signal?.throwIfAborted();
      if (!(error instanceof TransientFailure)) throw error;
      const retryForMs = RETRY_FOR_MS[this.hasBeenAnswered ? (isWait ? 'wait' : 'request') : 'firstContact'];
      const backOffMs = Math.min(MAX_RETRY_DELAY_MS, 50 * 2 ** failures++) * (0.5 + Math.random());
      const delayMs = error.retryAfterMs + backOffMs;
      if (Date.now() + delayMs > (since ??= Date.now()) + retryForMs) throw error.error;
      await pause(delayMs, signal);
    };
  }

  /**
   * Makes one try of a request, and yields the answer's text as it arrives. An answer with no content yields nothing.
   */
  async *read(request: Request, type: string): AsyncGenerator<string> {
    const { path, query = {}, body, signal, idempotencyKey } = request;
    signal?.throwIfAborted();
    const target = new URL(`${this.url}/v1${path}`);
    for (const [name, value] of Object.entries(query))
      if (value !== undefined) target.searchParams.set(name, value instanceof Date ? value.toISOString() : `${value}`);
    const headers = new Headers({ ...request.headers, authorization: this.authorization });
    if (body) headers.set('content-type', 'application/json');
    if (/[^ -~]/.test(idempotencyKey ?? '')) throw new TypeError('idempotencyKey must be printable ASCII.');
    if (idempotencyKey !== undefined) headers.set('idempotency-key', idempotencyKey);
    // A redirect to another origin, as from http to https, would arrive without the token and as a GET.
    const options = { method: body ? 'POST' : 'GET', headers, body: JSON.stringify(body), redirect: 'manual' as const };

    const connection = new AbortController();
    const close = (): void => connection.abort();
    const inTime = async <Result>(work: Promise<Result>): Promise<Result> => {
      const timer = setTimeout(close, SILENCE_MS);
      try {
        return await work;
      } catch (error) {
        throw this.unreachable(error);
      } finally {
        clearTimeout(timer);
      }
    };
    signal?.addEventListener('abort', close);
    try {
      const response = await inTime(fetch(target, { ...options, signal: connection.signal }));
      const givenType = response.headers.get('content-type') ?? '';
      if (!response.ok || (response.status !== 204 && !givenType.startsWith(type)))
        throw this.refusal(
          response,
          givenType.startsWith('application/problem+json') && (await inTime(response.text())),
          options.body,
        );
      this.hasBeenAnswered = true;
      const reader = (response.body as ReadableStream<Uint8Array> | null)?.getReader();
      const decoder = new TextDecoder();
      while (reader) {
        const { value } = await inTime(reader.read());
        if (value === undefined) return;
        yield decoder.decode(value, { stream: true });
      }
    } finally {
      signal?.removeEventListener('abort', close);
      close();
    }
  }

  private refusal({ status, headers }: Response, problem: string | false, sent = ''): Error {
    let error: BerthageError;
    if (problem) {
      this.hasBeenAnswered = true;
      const { code, detail } = JSON.parse(problem) as { code: string; detail: string };
      error = new BerthageError(code, detail, status);
    } else {
      const requestBytes = status === 413 ? new TextEncoder().encode(sent).length : undefined;
      const detail = explainProxyAnswer(this.url, { status, location: headers.get('location'), requestBytes });
      error =
        status === 413
          ? new BerthageError('PAYLOAD_TOO_LARGE', detail, status)
          : new BerthageError('UNREACHABLE', detail);
    }
    const mayPass = status === 429 || (problem ? status === 503 : status >= 500);
    return mayPass ? new TransientFailure(error, 1000 * (Number(headers.get('retry-after')) || 0)) : error;
  }

  private unreachable(cause: unknown): TransientFailure {
    const { message } = ((cause as Error).cause ?? cause) as Error;
    return new TransientFailure(
      new BerthageError('UNREACHABLE', `Cannot reach ${this.url} (${message}).`, 0, { cause }),
    );
  }
}

/** Text that goes into a path. Dots are escaped twice, or ".." would be taken for a step up. */
export function segment(text: string): string {
  return encodeURIComponent(text).replaceAll('.', '%252E') || '%20';
}

function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', end);
      resolve();
    };
    const timer = setTimeout(end, ms);
    signal?.addEventListener('abort', end);
  });
}
