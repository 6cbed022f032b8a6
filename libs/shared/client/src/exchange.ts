import type * as http from 'node:http';

export interface Outgoing {
  method: string;
  headers: Record<string, string>;
  body: string | AsyncIterable<Uint8Array> | undefined;
  timeoutMs: number | undefined;
}

export interface Incoming {
  status: number;
  header: (name: string) => string | undefined;
  text: string;
}

/** On Node, loading `fetch` takes longer than all the rest of a command, so it is kept for streams and for the browser. */
export function exchange(url: string, { method, headers, body, timeoutMs }: Outgoing): Promise<Incoming> {
  const signal = timeoutMs === undefined ? undefined : AbortSignal.timeout(timeoutMs);
  if (typeof process === 'undefined' || typeof body === 'object')
    return withFetch(url, { method, headers, body, signal });

  const target = new URL(url);
  const client = process.getBuiltinModule(target.protocol === 'https:' ? 'node:https' : 'node:http') as typeof http;
  // Node leaves the length out of a DELETE.
  const length = body === undefined ? {} : { 'content-length': Buffer.byteLength(body) };
  return new Promise((resolve, reject) => {
    const request = client.request(target, { method, headers: { ...headers, ...length }, signal }, (response) => {
      let text = '';
      response.setEncoding('utf8');
      response.on('data', (chunk: string) => (text += chunk)).on('error', reject);
      response.on('end', () =>
        resolve({ status: response.statusCode ?? 0, header: (name) => response.headers[name]?.toString(), text }),
      );
    });
    request.on('error', reject).end(body);
  });
}

async function withFetch(url: string, options: object): Promise<Incoming> {
  // Node takes a stream for a body, which the browser's types do not know.
  const response = await fetch(url, { ...options, ...({ duplex: 'half' } as object), redirect: 'error' });
  return {
    status: response.status,
    header: (name) => response.headers.get(name) ?? undefined,
    text: await response.text(),
  };
}
