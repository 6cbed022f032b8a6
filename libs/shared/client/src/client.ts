import {
  endpointOf,
  explainProxyAnswer,
  type OperationName,
  type Page,
  type ParamsOf,
  type ProblemDetails,
  type QueryOf,
  type RequestBodyOf,
  type ResponseOf,
  stringifyJson,
} from '@berthage/contracts';
import { exchange, type Incoming } from './exchange';

const RETRY_DELAYS_MS = [200, 600, 1500];
const ANSWER_TIMEOUT_MS = 60_000;

export type Request<Name extends OperationName> = ParamsOf<Name> & {
  query?: Partial<QueryOf<Name>>;
  /** A `RawJson` anywhere in it is sent as it is. */
  body?: RequestBodyOf<Name>;
  ifMatch?: string;
  /** For a caller that may send the same change again by itself. A POST gets a random one otherwise. */
  idempotencyKey?: string;
};

export interface Answer<Body> {
  body: Body;
  /** The body as the server wrote it, in which large numbers are intact. */
  text: string;
  etag: string | undefined;
}

export type ItemOf<Name extends OperationName> = ResponseOf<Name> extends Page<infer Item> ? Item : never;

/** The server refused the request. */
export class ApiError extends Error {
  constructor(
    readonly problem: ProblemDetails,
    readonly text: string,
    readonly retryAfterSeconds: number,
  ) {
    super(problem.detail);
  }
}

/** No Berthage server answered. */
export class UnreachableError extends Error {
  constructor(
    message: string,
    /** The status with which something else answered, such as a proxy. */
    readonly reason: number | 'certificate' | 'no_answer',
    options?: ErrorOptions,
  ) {
    super(message, options);
  }

  get mayPass(): boolean {
    return typeof this.reason === 'number' ? this.reason >= 500 || this.reason === 429 : this.reason === 'no_answer';
  }

  /** For a request that failed before any answer came. */
  static from(url: string, cause: unknown): UnreachableError {
    const { code, message } = ((cause as Error).cause ?? cause) as { code?: unknown; message: string };
    const what = `Cannot reach ${url} (${typeof code === 'string' ? code : message}).`;
    if (!/SELF_SIGNED|UNABLE_TO_(GET|VERIFY)|CERT_/.test(String(code)))
      return new UnreachableError(what, 'no_answer', { cause });
    const advice = 'Its certificate was not accepted. To trust a private CA, set NODE_EXTRA_CA_CERTS to its file.';
    return new UnreachableError(`${what} ${advice}`, 'certificate', { cause });
  }
}

/** Not `randomUUID`, which a browser offers only over HTTPS. */
export function randomKey(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join('-');
}

export class Client {
  constructor(
    readonly url: string,
    /** Without one, a browser sends its session's cookie. */
    readonly token?: string,
  ) {}

  async call<Name extends OperationName>(name: Name, request: Request<Name>): Promise<ResponseOf<Name>> {
    return (await this.send(name, request)).body;
  }

  /** After a passing failure a read is tried again, and so is a change with an idempotency key, which takes effect once. */
  async send<Name extends OperationName>(name: Name, request: Request<Name>): Promise<Answer<ResponseOf<Name>>> {
    const { method } = endpointOf(name);
    const key = request.idempotencyKey ?? (method === 'POST' ? randomKey() : undefined);
    const mayRepeat = method === 'GET' || key !== undefined;
    for (let failures = 0; ; failures++) {
      try {
        return await this.sendOnce(name, request, key);
      } catch (error) {
        const isPassing =
          error instanceof UnreachableError
            ? error.mayPass
            : error instanceof ApiError && error.problem.code === 'UNAVAILABLE';
        // Past the rate limit nothing was done, whatever the method. A longer wait is a throttle, and the caller's to see.
        const isLimited = error instanceof ApiError && error.problem.status === 429 && error.retryAfterSeconds === 1;
        const delayMs = RETRY_DELAYS_MS[failures];
        if (name === 'uploadArtifact' || !(isLimited || (mayRepeat && isPassing)) || delayMs === undefined) throw error;
        await new Promise((resolve) => setTimeout(resolve, delayMs));
      }
    }
  }

  /** Every item of a list, however many pages it takes. */
  async all<Name extends OperationName>(name: Name, request: Request<Name>): Promise<ItemOf<Name>[]> {
    const items: ItemOf<Name>[] = [];
    const first = (request.query as { cursor?: string } | undefined)?.cursor;
    for (let cursor: string | null | undefined = first; cursor !== null;) {
      const query: unknown = { ...request.query, limit: 1000, cursor };
      const page = (await this.call(name, { ...request, query } as Request<Name>)) as Page<ItemOf<Name>>;
      items.push(...page.items);
      cursor = page.nextCursor;
    }
    return items;
  }

  private async sendOnce<Name extends OperationName>(
    name: Name,
    request: Request<Name>,
    key: string | undefined,
  ): Promise<Answer<ResponseOf<Name>>> {
    const { method, path } = endpointOf(name);
    const params = request as Record<string, string>;
    const query = Object.entries((request.query ?? {}) as Record<string, string | number | boolean | undefined>).filter(
      ([, value]) => value !== undefined,
    );
    const search = new URLSearchParams(
      query.map(([field, value]): [string, string] => [field, String(value)]),
    ).toString();
    // Dots are escaped twice, or a name such as ".." would be taken for a step up in the path.
    const segment = (param: string): string =>
      encodeURIComponent(params[param] ?? '').replaceAll('.', '%252E') || '%20';
    const target = `${this.url}${path.replace(/:(\w+)/g, (_, param: string) => segment(param))}${search && `?${search}`}`;

    const isArchive = name === 'uploadArtifact' && !Object.hasOwn(request.body ?? {}, 'image');
    const headers = {
      ...(this.token !== undefined && { authorization: `Bearer ${this.token}` }),
      ...(request.body !== undefined && { 'content-type': isArchive ? 'application/gzip' : 'application/json' }),
      ...(key !== undefined && { 'idempotency-key': key }),
      ...(request.ifMatch !== undefined && { 'if-match': request.ifMatch }),
    };
    const body = isArchive ? (request.body as AsyncIterable<Uint8Array>) : request.body && stringifyJson(request.body);
    const timeoutMs = isArchive ? undefined : ANSWER_TIMEOUT_MS;

    let response: Incoming;
    try {
      response = await exchange(target, { method, headers, body, timeoutMs });
    } catch (error) {
      throw UnreachableError.from(this.url, error);
    }

    const { status, header, text } = response;
    const type = header('content-type') ?? '';
    if (type.startsWith('application/problem+json'))
      throw new ApiError(JSON.parse(text) as ProblemDetails, text, Number(header('retry-after') ?? 0));
    if (status >= 300 || (text !== '' && !type.startsWith('application/json'))) {
      const requestBytes = typeof body === 'string' ? new Blob([body]).size : undefined;
      const answer = { status, location: header('location'), requestBytes };
      throw new UnreachableError(explainProxyAnswer(this.url, answer), status);
    }
    return {
      body: (text === '' ? undefined : JSON.parse(text)) as ResponseOf<Name>,
      text,
      etag: header('etag'),
    };
  }
}
