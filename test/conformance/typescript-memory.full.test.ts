// What is peculiar to Node in the measuring of memory. BERTHAGE_TEST_NODE names another Node to try it on.
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { build } from 'rolldown';
import { expect, test } from 'vitest';
import { times, until } from '../support/wait';
import { ScriptedServer } from './scripted-server';
import { useSdkFolder } from './sdks';

const cwd = useSdkFolder();
const node = process.env.BERTHAGE_TEST_NODE ?? process.execPath;
cpSync('test/support/memory/agent.js', join(cwd, 'memory.mjs'));
cpSync('test/support/memory/forms.js', join(cwd, 'forms.mjs'));

function start(args, limitMib = 1024) {
  return ScriptedServer.start({ command: `"${node}" ${args}`, cwd }, { features: ['describe', 'memory'], limitMib });
}

function write(path, text) {
  mkdirSync(dirname(join(cwd, path)), { recursive: true });
  writeFileSync(join(cwd, path), text);
}

/** Offers a run that goes on holding its memory, and gives the sites once so many of them hold a good part of one run's. */
function sitesAfter(server, workflow, input, count = 1) {
  server.offer({ ms: 600_000, ...input }, { workflow, recordStarts: true });
  const latest = () =>
    server
      .sent('memory')
      .at(-1)
      ?.sites.filter(({ memoryMib }) => memoryMib >= 20) ?? [];
  return server.until(() => latest().length >= count && latest());
}

test('names the function behind objects, background reads and fetched bodies', async () => {
  const server = await start('forms.mjs');
  const names = ['growingMap', 'fileReadInTheBackground', 'unzipped', 'fetchedPages'];
  for (const [at, name] of names.entries()) {
    const sites = await sitesAfter(server, 'form', { name, mib: 40 }, at + 1);
    expect(sites).toContainEqual(expect.objectContaining({ function: name, file: 'forms.mjs' }));
  }
});

test.each(['', '--enable-source-maps'])('finds the source of a minified bundle, run with "%s"', async (flag) => {
  write('node_modules/rows/index.js', 'export function makeRow(id) { return new Array(1000).fill(id); }');
  write(
    'src/worker.ts',
    `import { serve, workflow } from '@berthage/sdk';
    import { makeRow } from 'rows';
    interface Input { ms: number }

    export function loadLogs(): unknown[] {
      const rows: unknown[] = [];
      for (let id = 0; id < 5000; id++) rows.push(makeRow(id));
      return rows;
    }
    const hold = async ({ ms }: Input, load = loadLogs) => {
      const rows = load();
      await new Promise((resolve) => setTimeout(resolve, ms));
      return rows.length + loadLogs.length;
    };
    await serve({ workflows: [workflow('hold', (input: Input, ctx) => ctx.step('hold', () => hold(input)))] });`,
  );
  const output = { file: join(cwd, 'out/worker.mjs'), sourcemap: true, minify: true };
  await build({ input: join(cwd, 'src/worker.ts'), external: '@berthage/sdk', platform: 'node', output });
  const server = await start(`${flag} out/worker.mjs`, 256);
  const sites = await sitesAfter(server, 'hold', {});
  expect(sites[0]).toMatchObject({ function: 'loadLogs', file: 'src/worker.ts', line: expect.toBeOneOf([5, 7]) });
});

test('counts a worker thread, a blocking call and a grandchild, passes a debugger statement, and ends in silence', async () => {
  write(
    'others.mjs',
    `import { execFile, execFileSync } from 'node:child_process';
    import { once } from 'node:events';
    import { promisify } from 'node:util';
    import { Worker } from 'node:worker_threads';
    import { serve, workflow } from '@berthage/sdk';
    const script = 'const held = Buffer.alloc(80 * 2 ** 20, 1); setTimeout(() => held.length, 700)';
    const ways = {
      thread: () => once(new Worker(script, { eval: true }), 'exit'),
      blocking: () => void execFileSync(process.execPath, ['-e', script], { env: {} }),
      grandchild: () => promisify(execFile)('sh', ['-c', '"$0" -e "$1"; true', process.execPath, script]),
    };
    const run = (way, ctx) => ctx.step(way, () => { debugger; return ways[way](); });
    await serve({ workflows: [workflow('script', run)] });
    process.exit(0);`,
  );
  const server = await start('others.mjs');
  for (const way of ['thread', 'blocking', 'grandchild']) {
    const { ownMemoryMib } = await server.run(way);
    expect([way, ownMemoryMib]).toEqual([way, expect.toSatisfy((mib) => mib >= 65 && mib <= 115)]);
  }
  server.directives.drain = true;
  expect([await server.exited, server.stderr]).toEqual([0, '']);
});

test('leaves evidence before an abort at the heap limit, beside a debugger port of its owner', async () => {
  const server = await start('--max-old-space-size=64 --max-semi-space-size=2 --inspect=127.0.0.1:0 memory.mjs');
  const token = server.offer({ kind: 'strings', mib: 500, mibPerSecond: 100, yields: false }, { workflow: 'hold' });
  expect(await server.exited).toBe('SIGABRT');
  expect(server.stderr).toContain('Debugger listening');
  const { runs, sites } = server.sent('memory').at(-1);
  expect([runs[0].token, sites[0].function]).toEqual([token, 'allocateStrings']);
});

test('collects garbage near the present limit, though the heap limit is far off and the loop never yields', async () => {
  const server = await start('--max-old-space-size=3584 --max-semi-space-size=16 memory.mjs', 320);
  const input = { kind: 'strings', mib: 600, liveMib: 40, mibPerSecond: 400, yields: false };
  const { peakMemoryMib, ownMemoryMib } = await server.run(input, { workflow: 'garbage' });
  expect(peakMemoryMib).toBeLessThan(0.88 * 320);
  // The last batch can still be reached while the next is made, so up to 80 of the 600 MiB are alive.
  expect(ownMemoryMib).toBeLessThan(2 * 80);
});

test('shows a leak on a worker that is never idle, and leaves out what its open run holds', async () => {
  const server = await start('memory.mjs');
  server.offer({ kind: 'strings', mib: 60, ms: 600_000 }, { workflow: 'hold' });
  for (let run = 0; run < 8; run++) await server.run({ kind: 'objects', mib: 5 }, { workflow: 'leak' });
  const { floors, baseMib, leakSites } = await server.until(() =>
    server.sent('memory').find((report) => report.floors.at(-1).endedRuns >= 7),
  );
  expect(floors.at(-1).memoryMib - baseMib).toSatisfy((mib) => mib >= 25 && mib <= 55);
  expect(leakSites[0].function).toBe('allocateObjects');
});

test('an interrupt in the middle of a regular expression leaves its matches as they are', async () => {
  write(
    'matching.mjs',
    `import { serve, workflow } from '@berthage/sdk';
    const text = ('x'.repeat(50_000) + ' ').repeat(20);
    function countWrongResults() {
      let wrong = 0;
      for (const until = Date.now() + 600; Date.now() < until; )
        if (text.replace(/(?:x|y){1,60000}/g, (word) => word.length) !== '50000 '.repeat(20)) wrong++;
      return wrong;
    }
    await serve({ workflows: [workflow('match', (_, ctx) => ctx.step('match', countWrongResults))] });`,
  );
  const server = await start('matching.mjs');
  expect((await server.run(null, { workflow: 'match' })).output).toBe(0);
});

test('measures a run that holds objects, in a burst of light runs', async () => {
  const server = await start('memory.mjs');
  const lightMib = async (count) => {
    const ends = await Promise.all(times(count, () => server.run({}, { workflow: 'light' })));
    return ends.map(({ ownMemoryMib }) => ownMemoryMib);
  };
  // While each callback is followed, every run is charged with something.
  await until(async () => (await lightMib(40)).filter((mib) => mib === 0).length > 35);
  const [heavy, others] = await Promise.all([
    server.run({ kind: 'objects', mib: 100 }, { workflow: 'hold' }),
    lightMib(9),
  ]);
  expect(heavy.ownMemoryMib).toSatisfy((mib) => mib >= 75 && mib <= 125);
  expect(Math.max(...others)).toBeLessThan(20);
});
