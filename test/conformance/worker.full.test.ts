// The part of the suite in which each test needs a worker to itself.
import { describe, expect, test } from 'vitest';
import { journaled, ScriptedServer } from './scripted-server';
import { after, completed, notice, page, plan, useSdks } from './sdks';

describe.each(useSdks())('a worker in $name', (sdk) => {
  const start = (options) => ScriptedServer.start(sdk, options);

  test('after a notice of a stale attempt, ends its writes and calls, and frees its slot', async () => {
    const server = await start();
    server.directives.concurrency = 1;
    const stale = server.offer([page, after]);
    server.on('record', ({ writes }) => (writes[0].token === stale ? notice(stale, 'STALE_ATTEMPT') : undefined));
    await server.run([plan]);
    expect([server.effectNames, server.writes.filter(({ token }) => token === stale).length]).toEqual([['plan'], 1]);
  });

  test.each([
    ['is told to drain', (server) => (server.directives.drain = true)],
    ['gets SIGTERM', (server) => server.worker.kill('SIGTERM')],
  ])('finishes the open call, releases the run and exits with 0 when it %s', async (_, drain) => {
    const server = await start();
    const answer = server.hold('page');
    server.offer([page, after]);
    await server.reached('page');
    drain(server);
    await server.heartbeats();
    answer();
    expect(await server.exited).toBe(0);
    expect([(await server.end()).outcome, server.effectNames]).toEqual(['released', ['page']]);
    expect(server.sent('leave')).toEqual([]);
  });

  test('asks for no more runs than it has slots', async () => {
    const server = await start();
    server.directives.concurrency = 2;
    const answer = server.hold('plan');
    for (let run = 0; run < 3; run++) server.offer([plan]);
    await server.until(() => server.effects.length === 2);
    await server.heartbeats();
    expect(server.sent('claim')).toEqual([{ slots: 2, received: 0 }]);
    answer();
    expect((await server.end()).outcome).toBe('completed');
  });

  test('repeats every request unchanged after a lost answer, a 503 and a 429', async () => {
    const failing = () => {
      const faults = ['drop', { status: 503 }, { status: 429 }];
      return () => faults.shift();
    };
    const routes = ['register', 'claim', 'journal', 'record'];
    const server = await start({ hooks: Object.fromEntries(routes.map((route) => [route, failing()])) });
    const end = await server.run([plan, page], { settled: [journaled(0, plan, completed(1, 'old'))] });
    expect([end.output, server.effectNames]).toEqual([['old', 'page done'], ['page']]);
    for (const route of routes) expect(server.sent(route).slice(0, 4)).toEqual(Array(4).fill(server.sent(route)[0]));
  });

  test('goes on to the next address when one does not serve it', async () => {
    const server = await start({ env: (url) => ({ BERTHAGE_URL: `${url}/down, ${url}/` }) });
    expect((await server.run([plan])).outcome).toBe('completed');
  });

  test('keeps its lease while a step does not yield, and still ends when its token is refused', async () => {
    const server = await start();
    server.offer([{ name: 'busy', does: 'spin' }]);
    await server.reached('busy');
    await server.heartbeats(10);
    server.on('heartbeat', () => ({ status: 401, code: 'UNAUTHENTICATED', detail: 'Gone.' }));
    expect(await server.exited).not.toBe(0);
  });

  test('joins with a service token when it is customer-hosted, and says when it drains and leaves', async () => {
    const server = await start({ hosting: 'customer', env: () => ({ BERTHAGE_ENVIRONMENT: 'on-site' }) });
    const answer = server.hold('page');
    server.offer([page]);
    await server.reached('page');
    server.worker.kill('SIGTERM');
    await server.until(() => server.sent('drain').length > 0);
    answer();
    expect(await server.exited).toBe(0);
    expect([server.sent('join'), server.sent('leave')]).toMatchObject([
      [{ environment: 'on-site' }],
      [{ reason: 'drained' }],
    ]);
  });
});
