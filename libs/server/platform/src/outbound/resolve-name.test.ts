import { createSocket } from 'node:dgram';
import { Resolver } from 'node:dns/promises';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { resolveName } from './resolve-name';

test('names whose server never answers hold up no other', async () => {
  const server = createSocket('udp4').on('message', (query, { port, address }) => {
    if (query.includes('silent')) return;
    const questionEnd = query.indexOf(0, 12) + 5;
    const record =
      query.readUInt16BE(questionEnd - 4) === 1 ? [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 1, 0, 4, 192, 0, 2, 7] : [];
    const header = [query[0], query[1], 0x81, 0x80, 0, 1, 0, record.length > 0 ? 1 : 0, 0, 0, 0, 0];
    server.send(Buffer.from([...header, ...query.subarray(12, questionEnd), ...record]), port, address);
  });
  await once(server.bind(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const resolver = new Resolver({ timeout: 60_000, tries: 1 });
  resolver.setServers([`127.0.0.1:${server.address().port}`]);

  const hanging = Promise.allSettled(
    Array.from({ length: 20 }, (_, at) => resolveName(resolver, `silent-${at}.test`, false)),
  );
  expect(await resolveName(resolver, 'prompt.test', false)).toEqual([{ address: '192.0.2.7', family: 4 }]);
  resolver.cancel();
  expect(new Set((await hanging).map(({ reason }) => reason.message))).toEqual(new Set(['its name does not resolve']));
});
