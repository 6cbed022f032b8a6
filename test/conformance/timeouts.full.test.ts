import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { ScriptedServer } from './scripted-server';
import { page, plan, useSdks } from './sdks';

const timed = { timeout: '500ms', catches: true };

describe.each(useSdks())('$name, with a step that times out', (sdk) => {
  let server;
  beforeAll(async () => {
    server = await ScriptedServer.launch(sdk);
    // The first request of a process is slow, and must not count against a timeout.
    await server.run([plan]);
  });
  afterAll(() => server?.close());
  beforeEach(() => server.reset());
  const ownServer = async () => {
    const own = await ScriptedServer.launch(sdk, { features: ['drain'] });
    onTestFinished(() => own.close());
    return own;
  };

  test('tries a safe step again, and then fails it', async () => {
    server.hold('plan');
    const { output } = await server.run([{ ...plan, ...timed, maxAttempts: 2 }]);
    expect(output).toEqual(['caught The step plan timed out after 500 ms.']);
    expect(server.effects.map(({ tryNumber }) => tryNumber)).toEqual([1, 2]);
  });

  test('settles an unsafe call by its policy, and does not retry it', async () => {
    server.hold('page');
    const { output } = await server.run([{ ...page, ...timed, policy: 'unknown_outcome', maxAttempts: 2 }]);
    expect([output, server.effects.length]).toEqual([['unknown'], 1]);
    await server.run([{ ...page, ...timed, policy: 'hold' }]);
    expect(server.steps.at(-1).status).toBe('held');
  });

  test('fails the run for a timeout that is no duration', async () => {
    expect((await server.run([{ ...plan, timeout: 'soon' }])).message).toContain('The timeout of plan must be');
  });

  test('gives up on a safe step that ignores it, and drains', async () => {
    const own = await ownServer();
    expect((await own.run([{ ...plan, ...timed, does: 'ignore' }])).output[0]).toContain('timed out');
    await own.until(() => own.sent('drain').length > 0);
  });

  test.each(['ignore', 'block'])(
    'ends the process, and settles nothing, if an unsafe call goes on: %s',
    async (does) => {
      const own = await ownServer();
      own.offer([{ ...page, ...timed, does }]);
      expect(await own.exited).not.toBe(0);
      expect(own.steps.map(({ status }) => status)).toEqual(['running']);
    },
  );
});
