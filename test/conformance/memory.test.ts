// What an SDK with the features `describe` and `memory` has to do. These tests drive the agents in test/support/memory.
import { afterAll, describe, expect, test } from 'vitest';
import { times, until } from '../support/wait';
import { ScriptedServer } from './scripted-server';
import { useMemoryAgents } from './sdks';

const FEATURES = ['describe', 'memory'];
const near = (mib) => expect.toSatisfy((seen) => Math.abs(seen - mib) <= Math.max(20, mib / 4), `about ${mib} MiB`);
const light = expect.toSatisfy((mib) => mib >= 0 && mib < 12, 'a few MiB');

describe.each(useMemoryAgents())('memory in $name', (sdk) => {
  const named = (kind) => expect.stringMatching(new RegExp(`^allocate_?${kind}$`, 'i'));

  describe('on a worker of 1 GB', () => {
    let shared;
    afterAll(() => shared?.close());
    async function start() {
      shared ??= await ScriptedServer.launch(sdk, { features: FEATURES, limitMib: 1024 });
      return shared;
    }

    test('describes itself before its first claim, and reports nothing under a light load', async () => {
      const server = await start();
      expect(await server.run({ ms: 50 }, { workflow: 'light' })).toMatchObject({ ownMemoryMib: light });
      const routes = server.requests.map(({ route }) => route).filter((route) => route !== 'heartbeat');
      expect(routes.slice(0, 3)).toEqual(['register', 'describe', 'claim']);
      expect(server.sent('describe')).toMatchObject([
        { features: expect.arrayContaining(['memory', 'grow']), workflows: expect.arrayContaining([{ name: 'hold' }]) },
      ]);
      expect(server.sent('memory')).toEqual([]);
    });

    test.each(['buffers', 'objects', 'strings'])('tells a run that holds %s from its neighbours', async (kind) => {
      const server = await start();
      const neighbours = times(9, () => server.offer({ ms: 300 }, { workflow: 'light' }));
      const end = await server.run({ kind, mib: 50, ms: 100 }, { workflow: 'hold' });
      expect(end.ownMemoryMib).toEqual(near(50));
      for (const token of neighbours) expect((await server.end(token)).ownMemoryMib).toEqual(light);
    });

    test('counts a child process, and names it from the start for a run that was in a death', async () => {
      const server = await start();
      const token = server.offer({ mib: 80, ms: 60_000 }, { workflow: 'child', recordStarts: true });
      // A child's figure settles once it has started, and a report comes each second.
      const [, report] = await until(
        () => server.sent('memory').filter(({ runs }) => runs[0]?.childrenMib >= 80),
        (reports) => reports.length >= 2,
      );
      server.directives.cancel = [token];
      expect(report).toMatchObject({
        runs: [{ token, memoryMib: near(90), step: { index: 0, name: 'child', memoryMib: near(90) } }],
        processes: [{ token, memoryMib: near(90) }],
      });
      expect((await server.end(token)).ownMemoryMib).toEqual(near(90));
    });
  });

  // The worker is a fresh one, since Python can only guess whose garbage was freed, and earlier runs' sites could stay listed.
  test('reports a floor that rises, and where the memory that stays was allocated', async () => {
    const server = await ScriptedServer.start(sdk, { features: FEATURES, limitMib: 1024 });
    for (let run = 0; run < 6; run++) await server.run({ kind: 'buffers', mib: 16 }, { workflow: 'leak' });
    const report = await server.until(() =>
      server.sent('memory').find(({ floors, baseMib }) => floors.at(-1)?.memoryMib >= baseMib + 60),
    );
    expect(report.floors.at(-1).endedRuns).toBeGreaterThan(0);
    expect(report.leakSites[0].function).toEqual(named('buffers'));
  });

  test('names the run and the function while the code never yields', async () => {
    const server = await ScriptedServer.start(sdk, { features: FEATURES, limitMib: 256 });
    server.offer({ ms: 60_000 }, { workflow: 'light' });
    const token = server.offer({ kind: 'objects', mib: 1000, yields: false }, { workflow: 'hold' });
    const report = await server.until(() => server.sent('memory').find(({ sites }) => sites[0]?.memoryMib >= 60));
    expect(report.runs[0].memoryMib).toBeLessThan(900);
    expect(report.runs).toMatchObject([{ token, openSteps: 1, step: { name: 'hold' } }, { memoryMib: light }]);
    expect(report.sites[0]).toMatchObject({ function: named('objects'), file: expect.stringMatching(/^memory\.\w+$/) });
    expect(report.timeline.at(-1).runsMib).toEqual(report.runs.map(({ memoryMib }) => memoryMib));
    expect(server.stderr).toBe('');
  });

  test('says nothing of memory to a server that does not list the features', async () => {
    const server = await ScriptedServer.start(sdk, { limitMib: 64 });
    const end = await server.run({ mib: 20, ms: 100 }, { workflow: 'hold', recordStarts: true });
    expect([end.outcome, end.ownMemoryMib, server.sent('describe'), server.sent('memory')]).toEqual([
      'completed',
      undefined,
      [],
      [],
    ]);
  });
});
