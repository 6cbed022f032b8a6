import { once } from 'node:events';
import { request } from 'node:http';
import { createInterface } from 'node:readline';
import { expect } from 'vitest';
import { onTestFinished } from './current-test';

/** `send` resolves with the next line, or with undefined if the server has ended the channel. */
export async function openChannel(site, token) {
  const headers = { authorization: `Bearer ${token}` };
  const outgoing = request(`${site.url}/v1/worker/channel`, { method: 'POST', headers }).on('error', () => undefined);
  onTestFinished(() => void outgoing.destroy());
  outgoing.flushHeaders();
  const [response] = await once(outgoing, 'response');
  const lines = createInterface(response)
    .on('error', () => undefined)
    [Symbol.asyncIterator]();
  const send = async (text) => {
    outgoing.write(text);
    return (await lines.next()).value;
  };
  const call = async (route, body) => {
    const line = await send(`7 ${route} ${JSON.stringify(body)}\n`);
    return line && JSON.parse(line.replace(/^7 /, ''));
  };
  expect([response.statusCode, await send('\n')]).toEqual([200, '']);
  return { send, call, write: (bytes) => outgoing.write(bytes) };
}

/** A record whose payloads follow it, in the order of the `+` marks that stand for them. */
export function withLines(writes, ...payloads) {
  const lines = Buffer.concat(payloads.flatMap((payload) => [Buffer.from(payload), Buffer.from('\n')]));
  return Buffer.concat([Buffer.from(`1 record+${lines.length} ${JSON.stringify({ writes })}\n`), lines]);
}
