// The rules that keep one run's fault from its neighbours, and that let nothing be lost in silence.
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { isAlive } from '../support/fixtures';
import { journaled, ScriptedServer } from './scripted-server';
import { after, completed, page, plan, useSdks } from './sdks';

const FEATURES = ['warn', 'drain'];

/** A move that starts a shell, and a way to learn the pid that its script prints. */
function starting(server, script) {
  const file = join(mkdtempSync(join(tmpdir(), 'berthage-test-')), 'pid');
  const read = () => existsSync(file) && Number(readFileSync(file, 'utf8'));
  onTestFinished(() => {
    if (read() && isAlive(read())) process.kill(read(), 'SIGKILL');
    rmSync(join(file, '..'), { recursive: true });
  });
  return { move: { ...plan, command: `exec >${file}; ${script}` }, pid: () => server.until(read) };
}

describe.each(useSdks())('$name', (sdk) => {
  let server;
  beforeAll(async () => void (server = await ScriptedServer.launch(sdk, { features: FEATURES })));
  afterAll(() => server.close());

  /** Replays a run from what the worker itself recorded of it. */
  function replay(moves, settled = server.settled) {
    server.reset();
    return server.run(moves, { settled });
  }

  test('gives bytes back as bytes, live and on replay, from less than 1.5 times their size', async () => {
    server.reset();
    const [moves, text] = [[{ ...plan, does: 'bytes' }], 'é'.repeat(5000)];
    server.on('plan', () => ({ value: text }));
    expect((await server.run(moves)).output).toEqual([`bytes ${text}`]);
    expect(server.settled[0].result.length).toBeLessThan(15_000);
    expect([(await replay(moves)).output, server.effects]).toEqual([[`bytes ${text}`], []]);
  });

  test('gives back data that looks like a tagged value as the data that it is', async () => {
    server.reset();
    server.on('plan', () => ({ value: 'x' }));
    await server.run([{ ...plan, does: 'bytes' }]);
    const value = JSON.parse(server.settled[0].result);
    server.reset();
    server.on('plan', () => ({ value }));
    expect((await server.run([plan])).output).toEqual([value]);
    expect((await replay([plan])).output).toEqual([value]);
  });

  test("keeps an error's cause, live, on replay and in the run's error", async () => {
    server.reset();
    server.on('plan', () => ({ error: 'request failed', cause: 'port 9 is closed' }));
    const [moves, output] = [[{ ...plan, catches: true }], ['caught request failed because port 9 is closed']];
    expect((await server.run(moves)).output).toEqual(output);
    const { settled } = server;
    expect((await replay(moves, settled)).output).toEqual(output);
    expect((await replay([plan], settled)).message).toMatch(/request failed.*port 9 is closed/s);
  });

  test('runs the first live steps after a replay, and a check, in the context that called them', async () => {
    server.reset();
    const checked = { ...page, checks: true, context: 'second' };
    server.on('check page', () => ({}));
    await server.run([{ together: [[plan], [{ ...checked, catches: true }], [{ ...after, context: 'third' }]] }], {
      settled: [journaled(0, plan, completed(1, 'old'))],
      unsettled: [journaled(1, checked, { status: 'awaiting_check' })],
    });
    expect(Object.fromEntries(server.effects.map(({ name, context }) => [name, context]))).toEqual({
      'check page': 'second',
      after: 'third',
    });
  });

  test('reports an error that nobody awaited on its own run, and lets the neighbour complete', async () => {
    server.reset();
    const answer = server.hold('page');
    const neighbour = server.offer([page]);
    await server.reached('page');
    const { message } = await server.run([{ ...plan, does: 'forget' }]);
    const warnings = server.sent('warn').filter(({ token }) => token === server.token);
    expect(JSON.stringify([message, warnings])).toContain('audit down');
    answer();
    expect((await server.end(neighbour)).output).toEqual(['page done']);
    expect(server.sent('drain')).toEqual([]);
  });

  test('ends a process that a cancelled step started, though it has lost its parent and ignores SIGTERM', async () => {
    server.reset();
    const { move, pid } = starting(server, `trap '' TERM; sleep 600 & echo $!`);
    server.hold('plan');
    const token = server.offer([move]);
    const orphan = await pid();
    await server.reached('plan');
    server.directives.cancel = [token];
    await server.until(() => !isAlive(orphan));
    expect((await server.end()).outcome).toBe('released');
  });

  test('leaves the process of a completed step alone when its run is cancelled', async () => {
    server.reset();
    const [kept, ended] = [starting(server, 'echo $$; exec sleep 600'), starting(server, 'echo $$; exec sleep 600')];
    server.hold('after');
    const token = server.offer([kept.move, { ...ended.move, name: 'after' }]);
    const [keptPid, endedPid] = [await kept.pid(), await ended.pid()];
    await server.reached('after');
    server.directives.cancel = [token];
    await server.until(() => !isAlive(endedPid));
    await server.end();
    expect(isAlive(keptPid)).toBe(true);
  });

  test('asks for its replacement when it gets SIGTERM from anyone but the server', async () => {
    const own = await ScriptedServer.start(sdk, { features: FEATURES });
    const answer = own.hold('page');
    own.offer([page]);
    await own.reached('page');
    own.worker.kill('SIGTERM');
    await own.until(() => own.sent('drain').length === 1);
    answer();
    expect(await own.exited).toBe(0);
  });

  test.each([
    ['asks for its replacement', FEATURES, 1],
    ['sends nothing that the server did not announce', undefined, 0],
  ])("puts off a run's hard exit until the neighbours are handed over, and %s", async (_, features, drains) => {
    const own = await ScriptedServer.start(sdk, { features });
    const answer = own.hold('page');
    const neighbour = own.offer([page, after]);
    await own.reached('page');
    const guilty = own.offer([{ ...plan, does: 'exit' }]);
    await own.until(() => own.stderr.includes('run_2 called') && own.sent('drain').length === drains);
    await own.heartbeats(2);
    answer();
    expect(await own.exited).toBe(3);
    expect(own.settled).toMatchObject([{ name: 'page', status: 'completed' }]);
    expect((await own.end(neighbour)).outcome).toBe('released');
    expect([own.writes.filter(({ token, end }) => token === guilty && end), own.sent('drain').length]).toEqual([
      [],
      drains,
    ]);
  });
});
