import { type IncomingMessage, request as plainRequest } from 'node:http';
import { type RequestOptions, request as tlsRequest } from 'node:https';
import type { Duplex, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';

const ANSWER_TIMEOUT_MS = 60_000;

export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly retryAfterMs = 0,
  ) {
    super(message);
  }
}

/** For `catch`: these statuses mean that there is nothing to do. */
export function unless(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof ApiError && statuses.includes(error.status)) return undefined;
    throw error;
  };
}

export interface Call {
  query?: Record<string, string | number | boolean | undefined>;
  body?: unknown;
  headers?: Record<string, string>;
  /** Takes the place of the timeout. */
  signal?: AbortSignal;
}

/** Is asked for each request, since credentials rotate. Its `path` comes before that of the request. */
export type Connect = () => RequestOptions | Promise<RequestOptions>;

/** The few calls that Berthage makes to Docker and to Kubernetes, which both speak JSON over HTTP and put an error's cause in `message`. */
export class JsonApi {
  constructor(private readonly connect: Connect) {}

  async call<Answer>(method: string, path: string, call: Call = {}): Promise<Answer> {
    return JSON.parse((await text(await this.open(method, path, call))) || 'null') as Answer;
  }

  async open(method: string, path: string, call: Call = {}): Promise<IncomingMessage> {
    return (await this.send(method, path, call)).response;
  }

  /** The connection itself, once the server has switched protocols. */
  async upgrade(method: string, path: string, call: Call): Promise<Duplex> {
    const { socket } = await this.send(method, path, { ...call, headers: { connection: 'Upgrade', upgrade: 'tcp' } });
    if (socket === undefined) throw new Error(`${path} did not switch protocols`);
    return socket;
  }

  private async send(
    method: string,
    path: string,
    { query = {}, body, headers, signal = AbortSignal.timeout(ANSWER_TIMEOUT_MS) }: Call,
  ): Promise<{ response: IncomingMessage; socket?: Duplex }> {
    const connection = await this.connect();
    const search = new URLSearchParams();
    for (const [name, value] of Object.entries(query)) if (value !== undefined) search.set(name, String(value));
    const options = {
      ...connection,
      method,
      signal,
      path: `${connection.path ?? ''}${path}?${search.toString()}`,
      headers: { 'content-type': 'application/json', ...(connection.headers as Record<string, string>), ...headers },
    };
    return new Promise((resolve, reject) => {
      (connection.protocol === 'https:' ? tlsRequest : plainRequest)(options)
        .on('error', reject)
        .on('upgrade', (response, socket, head) => {
          socket.unshift(head);
          resolve({ response, socket });
        })
        .on('response', (response) => {
          const status = response.statusCode ?? 0;
          const retryAfterMs = 1000 * Math.min(Number(response.headers['retry-after']) || 0, 60);
          if (status < 300) resolve({ response });
          else text(response).then((answer) => reject(new ApiError(status, messageIn(answer), retryAfterMs)), reject);
        })
        .end(body === undefined ? undefined : JSON.stringify(body));
    });
  }
}

function messageIn(answer: string): string {
  try {
    return (JSON.parse(answer) as { message?: string }).message ?? answer;
  } catch {
    return answer.trim();
  }
}

/** Ends, or throws, when the connection does. `readline` would wait for ever on one that had already closed. */
export async function* jsonLines<Item>(response: Readable): AsyncGenerator<Item> {
  let unfinished = '';
  for await (const chunk of response.setEncoding('utf8') as AsyncIterable<string>) {
    const lines = (unfinished + chunk).split('\n');
    unfinished = lines.pop() ?? '';
    for (const line of lines) if (line.trim() !== '') yield JSON.parse(line) as Item;
  }
}
