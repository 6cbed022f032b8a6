import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';

/** For tests that send thousands of requests: it keeps its connections, and costs a fraction of what supertest does. */
export async function sendPlain(method, url, headers, body) {
  const isBytes = Buffer.isBuffer(body);
  const payload = isBytes ? body : JSON.stringify(body);
  const described = payload && {
    'content-type': isBytes ? 'application/gzip' : 'application/json',
    'content-length': Buffer.byteLength(payload),
  };
  const sent = request(url, { method, headers: { ...headers, ...described } }).end(payload);
  const [answer] = await once(sent, 'response');
  const received = await text(answer);
  const isJson = received !== '' && /json/.test(answer.headers['content-type']);
  const status = answer.statusCode;
  return { status, ok: status < 300, headers: answer.headers, body: isJson ? JSON.parse(received) : {} };
}
