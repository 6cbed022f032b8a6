import { execFile, spawn } from 'node:child_process';
import { cpSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { parseManifest, WebhookEvent } from '@berthage/contracts';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { onTestFinished } from '../support/current-test';
import { newAgent, useSharedInstallation } from '../support/fixtures';
import { loopbackServer } from '../support/loopback-server';
import { scriptedModel } from '../support/scripted-model';
import { endProcess, until } from '../support/wait';
import { fileNameOf, pageAt, pages } from './pages';

const site = useSharedInstallation();

const EXTENSIONS = { js: 'js', ts: 'ts', python: 'py' };
// The tutorial has a test of its own. All other samples share one folder, so that one can import another.
const samples = pages
  .filter(({ path }) => path.startsWith('docs/') && path !== 'docs/tutorial.md')
  .flatMap(({ path, blocks }) =>
    blocks.map((block, at) => ({
      ...block,
      file: fileNameOf(block) ?? `${path.replace(/\W/g, '_')}_${at}.${EXTENSIONS[block.language]}`,
    })),
  );
const code = samples.filter(({ language }) => language in EXTENSIONS);

const folder = mkdtempSync(join(tmpdir(), 'berthage-docs-'));
const baseEnv = {
  HOME: process.env.HOME,
  PATH: process.env.PATH,
  PYTHONPATH: resolve('dist/sdk-python/src'),
  PYTHONDONTWRITEBYTECODE: '1',
};

async function run([command, ...args], env) {
  const running = promisify(execFile)(command, args, { cwd: folder, env: { ...baseEnv, ...env } });
  const { stdout } = await running.catch((error) => Promise.reject(new Error(error.message + error.stdout)));
  return stdout;
}

// Compiling also holds the samples to the types that the SDK ships.
beforeAll(async () => {
  cpSync('dist/sdk', join(folder, 'node_modules/@berthage/sdk'), { recursive: true });
  cpSync('test/docs/drivers', join(folder, 'drivers'), { recursive: true });
  for (const name of ['ai', '@ai-sdk', '@types', 'standardwebhooks', 'zod'])
    symlinkSync(resolve('node_modules', name), join(folder, 'node_modules', name));
  writeFileSync(join(folder, 'package.json'), '{"type": "module"}');
  for (const { file, source } of code) writeFileSync(join(folder, file), source, { flag: 'wx' });
  const options = ['--strict', '--skipLibCheck', '--module', 'nodenext', '--target', 'es2022', '--types', 'node'];
  const files = code.filter(({ language }) => language === 'ts').map(({ file }) => file);
  await run([resolve('node_modules/typescript-native/bin/tsc'), ...options, ...files]);
});
afterAll(() => rmSync(folder, { recursive: true }));

/** Runs the command as the worker of a new project. */
async function serveWith([command, ...args], moreEnv) {
  const { agent: production } = await newAgent(site);
  await production.call('createEnvironment', { body: { name: 'own', hosting: 'customer' } });
  const agent = production.in('own');
  const body = { name: 'samples', scopes: ['worker', 'run'], environment: 'own' };
  const env = { BERTHAGE_URL: site.url, BERTHAGE_TOKEN: (await agent.call('createServiceToken', { body })).token };
  const worker = spawn(command, args, { cwd: folder, env: { ...baseEnv, ...env, ...moreEnv }, stdio: 'ignore' });
  onTestFinished(() => endProcess(worker, 'SIGKILL'));
  await until(
    () => agent.workers(),
    (workers) => workers[0]?.status === 'ready' || worker.exitCode !== null,
  );
  expect(worker.exitCode).toBeNull();
  const start = async (workflow, input) => (await agent.call('submitRun', { body: { workflow, input } })).id;
  return { agent, env, start, outputOf: async (...request) => (await agent.ended(await start(...request))).output };
}

test.concurrent.for([{ command: ['node', 'agent.js'] }, { command: ['python3', 'worker.py'] }])(
  'the agent that $command runs opens an incident',
  async ({ command }) => {
    const { outputOf } = await serveWith(command);
    expect(await outputOf('triage', { service: 'checkout' })).toBe('opened');
  },
);

test.concurrent('the agent on the AI SDK calls its tool, and answers with the result', async () => {
  const model = await scriptedModel((messages, number) =>
    number === 1 ? { calls: [['search_logs', { query: 'checkout' }]] } : { text: messages.at(-1).content },
  );
  const { outputOf } = await serveWith(['node', 'worker.js'], { MODEL_URL: model.url });
  expect(await outputOf('triage', 'What is wrong?')).toBe('["checkout: timeout"]');
});

test.concurrent('the review of documents fetches them in child runs, and then sleeps', async () => {
  const url = await loopbackServer((_request, response) => response.end('A page'));
  const { agent, start } = await serveWith(['node', 'documents.js']);
  await agent.journalShows(await start('review', [url, url]), 'completed', 'completed', 'waiting');
});

test.concurrent('both backends follow a run and approve it, and the page shows its output', async () => {
  const { env } = await serveWith(['node', 'drivers/serve-review.js']);
  expect(await run(['node', 'backend.js'], env)).toBe('Hello \nthere \ntrue\n');
  expect(await run(['python3', 'backend.py'], env)).toBe('Hello \nthere \nTrue\n');
  expect(await run(['node', 'drivers/show-in-page.js'], env)).toBe('Hello there \n');
});

test.concurrent('the samples that only export something do what their pages say', async () => {
  await run(['node', 'drivers/exported.js']);
  await run([
    'python3',
    '-c',
    'import app, berthage.testing as t; assert t.TestRun(app.hello, "A").finish() == "Hello, A"',
  ]);
});

test.concurrent('the samples of unit tests pass', async () => {
  await run(['node', '--test', 'refund.test.js']);
  await run(['python3', '-m', 'unittest', 'test_triage.py']);
  await run(['python3', 'skip_time.py']);
});

test('the manifests and the webhook event are valid', () => {
  const manifests = samples.filter(({ file }) => file.endsWith('berthage.yaml'));
  const errors = manifests.map(({ source }) => parseManifest(Buffer.from(source)).error);
  expect(new Set(errors)).toEqual(new Set([undefined]));
  const event = JSON.parse(pageAt('docs/guides/webhooks.md').blocks.find(({ language }) => language === 'json').source);
  expect(WebhookEvent.parse(event)).toEqual(event);
});
