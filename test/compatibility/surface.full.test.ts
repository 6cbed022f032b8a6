import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { buildProgram } from '../../apps/cli/src/program';
import { cliSurface } from '../../tools/surface/cli';
import { findBreaks } from '../../tools/surface/compare';
import { breaksOf } from '../../tools/surface/history';
import { restSurface } from '../../tools/surface/rest';
import { pythonSurface } from '../../tools/surface/sdk-python';
import { typescriptSurface } from '../../tools/surface/sdk-typescript';

// Each case changes the real interface, and gives the break that must be found, or null for an addition.
function expectBreak(breaks, wanted) {
  if (wanted === null) expect(breaks).toEqual([]);
  else expect(breaks).toContainEqual(expect.stringContaining(wanted));
}

function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'berthage-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

describe('the API', () => {
  const load = () => JSON.parse(readFileSync('docs/openapi.json', 'utf8'));
  const before = restSurface(load());
  const body = ({ paths }, path) => paths[`/v1/worker/${path}`].post.requestBody.content['application/json'].schema;
  const run = ({ components }) => components.schemas.Run;
  const ends = (api) => body(api, 'record').properties.writes.items.properties.end.oneOf;

  test.each([
    [(api) => (api.paths['/v1/new'] = api.paths['/v1/me']), null],
    [(api) => (body(api, 'register').properties.region = { type: 'string' }), null],
    [(api) => body(api, 'register').required.pop(), null],
    [(api) => body(api, 'register').properties.workflows.maxItems++, null],
    [(api) => body(api, 'leave').properties.reason.enum.push('bored'), null],
    [(api) => ends(api).reverse(), null],
    [(api) => (run(api).properties.cost = { type: 'integer' }), null],
    [(api) => run(api).properties.status.examples.push('paused'), null],
    [(api) => delete api.paths['/v1/me'].patch, 'PATCH /v1/me: is gone'],
    [(api) => api.paths['/v1/runs/{runId}'].get.parameters.pop(), 'query wait: is gone'],
    [(api) => (api.paths['/v1/runs/{runId}'].get['x-access'] = 'operate'), 'no longer has the access rule'],
    [(api) => body(api, 'register').required.push('instance'), 'body: now requires instance'],
    [(api) => delete body(api, 'register').properties.instance, 'body.instance: is gone'],
    [(api) => body(api, 'register').properties.workflows.maxItems--, 'maxItems is down to'],
    [(api) => (body(api, 'register').properties.protocol.const = 99), 'protocol: no longer takes 1'],
    [(api) => ends(api).shift(), 'end{outcome=completed}: is gone'],
    [(api) => (run(api).required = []), 'no longer always has id'],
    [(api) => (run(api).properties.id = { type: ['string', 'null'] }), '200.id: now may be null'],
    [(api) => run(api).properties.status.examples.shift(), 'no longer gives "queued"'],
  ])('%s → %s', (change, wanted) => {
    const api = load();
    change(api);
    expectBreak(findBreaks(before, restSurface(api)), wanted);
  });
});

test.each([
  [(deploy) => deploy.option('--region <name>').argument('[more]'), null],
  [(deploy) => deploy.name('ship'), 'berthage deploy: is gone'],
  [(deploy) => deploy.options.shift(), ': is gone'],
  [(deploy) => deploy.requiredOption('--region <name>'), 'now requires --region'],
  [(deploy) => deploy.registeredArguments[0].argRequired(), 'now requires argument 1'],
  [(deploy) => deploy.options.find(({ long }) => long === '--env').default('production'), 'no longer defaults to'],
])('the CLI: %s → %s', (change, wanted) => {
  const program = buildProgram('1');
  change(program.commands.find((command) => command.name() === 'deploy'));
  expectBreak(findBreaks(cliSurface(buildProgram('1')), cliSurface(program)), wanted);
});

function breaksAfterEdit(surfaceOf, source, file, from, to) {
  const copy = scratchFolder();
  cpSync(source, copy, { recursive: true });
  const text = readFileSync(join(copy, file), 'utf8');
  expect(text).toContain(from);
  writeFileSync(join(copy, file), text.replace(from, to));
  return findBreaks(surfaceOf(source), surfaceOf(copy));
}

test.each([
  ['delayMs?: number;', 'delayMs?: number; jitter?: boolean;', null],
  [`| 'hold'`, `| 'hold' | 'ask'`, null],
  ['options?: StepOptions)', 'settings?: StepOptions, more?: number)', null],
  [`| 'hold'`, '', "RecoveryPolicy: no longer is 'hold'"],
  ['delayMs?: number;', 'delayMs: number;', 'StepOptions.retry: now requires delayMs'],
  ['options?: StepOptions)', 'options: StepOptions)', 'Context.step: now requires argument 3'],
  ['tryNumber: number', 'tryNumber: string', 'Call.tryNumber: no longer is number'],
  ['function tool', 'function defineTool', '@berthage/sdk tool: is gone'],
])('the TypeScript SDK: %s → %s', (from, to, wanted) => {
  expectBreak(breaksAfterEdit(typescriptSurface, 'dist/sdk', 'types/definitions.d.ts', from, to), wanted);
});

test.each([
  ['_definitions.py', 'delay_ms: ', 'jitter: bool = False\n    delay_ms: ', 'no longer is at position'],
  ['_definitions.py', ', "hold"]', ', "hold", "ask"]', null],
  ['__init__.py', '"serve_async",', '', 'berthage serve_async: is gone'],
])('the Python SDK: %s: %s → %s', (file, from, to, wanted) => {
  expectBreak(breaksAfterEdit(pythonSurface, 'dist/sdk-python/src', `berthage/${file}`, from, to), wanted);
});

test('a break of what was released is still found after its record has been rewritten and committed', () => {
  const [folder, checkout] = [scratchFolder(), process.cwd()];
  const git = (...args) => execFileSync('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args]);
  process.chdir(folder);
  try {
    git('init', '--quiet');
    mkdirSync('test/compatibility', { recursive: true });
    for (const [file, text] of [
      ['record.json', '{"kept": {}, "released": {}, "draft": {}}'],
      ['record.json', '{"kept": {}, "released": {}}'],
      ['test/compatibility/releases.txt', '0.1.0'],
      ['record.json', '{"kept": {}, "added": {}}'],
      ['record.json', '{"kept": {}}'],
      ['test/compatibility/releases.txt', '0.2.0'],
    ]) {
      writeFileSync(file, text);
      git('add', '.');
      git('commit', '--quiet', '--no-gpg-sign', '--message', 'Record');
    }
    expect(breaksOf({ file: 'record.json', text: '{"kept": {}}', read: JSON.parse })).toEqual([
      'released: is gone',
      'added: is gone',
    ]);
  } finally {
    process.chdir(checkout);
  }
});
