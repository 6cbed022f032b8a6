import { execFileSync, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { dirname, join } from 'node:path';
import { create } from 'tar';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Agent } from '../support/agent';
import { makeCertificate } from '../support/certificate';
import { host, newAgent, useInstallation } from '../support/fixtures';
import { installing } from '../support/installing';

const site = useInstallation(() => ({ env: { NODE_EXTRA_CA_CERTS: makeCertificate(site.folder) } }));
const works = (command) =>
  spawnSync('/bin/sh', ['-c', command], { env: { PATH: '/usr/local/bin:/usr/bin:/bin' } }).status === 0;
const needed = (isThere) => isThere || Boolean(process.env.BERTHAGE_TEST_NEEDS_TOOLS);
const canCompile = needed(
  works('make -v && c++ -v && python3 -V') && existsSync(join(process.execPath, '../../include/node')),
);
const hasPip = needed(works('python3 -m pip -V'));

function folderWith(files) {
  const folder = mkdtempSync(join(site.folder, 'project-'));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

/** A project whose dependencies are tarballs beside it, made from the folders in `packages`. */
async function npmProject(packages, files) {
  const dependencies = Object.fromEntries(Object.keys(packages).map((name) => [name, `file:${name}.tgz`]));
  const cwd = folderWith({ 'package.json': JSON.stringify({ type: 'module', dependencies }), ...files });
  for (const [name, source] of Object.entries(packages))
    await create({ cwd: source, file: join(cwd, `${name}.tgz`), prefix: 'package', gzip: { level: 1 } }, ['.']);
  execFileSync(
    'npm',
    [
      'install',
      '--package-lock-only',
      '--offline',
      '--ignore-scripts',
      '--no-audit',
      '--cache',
      join(site.folder, 'npm'),
    ],
    { cwd },
  );
  return cwd;
}

async function deployAndRun(cwd) {
  const { agent } = await newAgent(site);
  const deployed = await agent.cli('deploy --env production', { cwd });
  expect(deployed).toMatchObject({ code: 0 });
  const { output, error } = JSON.parse((await agent.cli('run hello --env production --json')).stdout);
  return { progress: deployed.stderr, output: error ?? output };
}

test('TypeScript sources and an npm dependency deploy through npm ci and tsc', async () => {
  const shout = folderWith({
    'package.json': '{"name": "shout", "version": "1.0.0", "type": "module"}',
    'index.js': 'export const shout = (text) => `${text}!`;',
    'index.d.ts': 'export function shout(text: string): string;',
  });
  const cwd = await npmProject(
    { shout, typescript: 'node_modules/typescript' },
    {
      'berthage.yaml': 'command: node dist/worker.js\ninstall: npm ci --offline && tsc\n',
      'tsconfig.json':
        '{"compilerOptions": {"strict": true, "module": "nodenext", "target": "es2022", "outDir": "dist", "skipDefaultLibCheck": true}}',
      'worker.ts': `
        import { type Context, serve, workflow } from '@berthage/sdk';
        import { shout } from 'shout';
        await serve({ workflows: [workflow('hello', (_: unknown, ctx: Context) => ctx.step('shout', () => shout('typed')))] });`,
    },
  );
  expect(await deployAndRun(cwd)).toEqual({
    output: 'typed!',
    progress: expect.stringMatching(/\$ npm ci --offline && tsc[^]*added 2 packages/),
  });
});

test.runIf(canCompile)('a native add-on is compiled by its install', async () => {
  const answer = folderWith({
    'package.json':
      '{"name": "answer", "version": "1.0.0", "main": "build/Release/answer.node", "scripts": {"install": "node-gyp rebuild"}}',
    'binding.gyp': '{"targets": [{"target_name": "answer", "sources": ["answer.c"]}]}',
    'answer.c':
      '#include <node_api.h>\nNAPI_MODULE_INIT() { napi_value value; napi_create_int32(env, 6 * 7, &value); return value; }',
  });
  const cwd = await npmProject(
    { answer },
    {
      'berthage.yaml': 'command: node worker.js\ninstall: npm ci --offline\n',
      'worker.js': `
        import { createRequire } from 'node:module';
        import { serve, workflow } from '@berthage/sdk';
        await serve({ workflows: [workflow('hello', () => createRequire(import.meta.url)('answer'))] });`,
    },
  );
  expect((await deployAndRun(cwd)).output).toBe(42);
});

test.runIf(hasPip).each([
  ['python3 worker.py', 'python3 -m pip install --no-index greet-1.0-py3-none-any.whl'],
  [
    'venv/bin/python worker.py',
    'python3 -m venv --without-pip venv && python3 -m pip install --no-index --target "$(echo venv/lib/*/site-packages)" *.whl',
  ],
])('a Python wheel deploys for "%s"', async (command, install) => {
  const wheel = folderWith({
    'greet.py': 'GREETING = "from a wheel"',
    'greet-1.0.dist-info/METADATA': 'Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n',
    'greet-1.0.dist-info/WHEEL': 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n',
    'greet-1.0.dist-info/RECORD': '',
  });
  const cwd = folderWith({
    'berthage.yaml': `command: ${command}\ninstall: ${install}\n`,
    'worker.py':
      'from berthage import serve, workflow\nfrom greet import GREETING\nserve([workflow("hello")(lambda _, ctx: GREETING)])',
    // As on the author's own machine: it stays out of the bundle.
    '.venv/pyvenv.cfg': '',
  });
  execFileSync(
    'python3',
    ['-m', 'zipfile', '-c', join(cwd, 'greet-1.0-py3-none-any.whl'), 'greet.py', 'greet-1.0.dist-info'],
    { cwd: wheel },
  );
  expect(await deployAndRun(cwd)).toEqual({
    output: 'from a wheel',
    progress: expect.stringContaining('Successfully installed greet-1.0'),
  });
});

test('an install runs once for every environment and size, with just the secrets that it names', async () => {
  const { agent } = await newAgent(site);
  const files = installing(
    'date +%s%N > stamp; ln stamp copy; ln -s copy link; echo "token $NPM_TOKEN, other $OTHER."',
    'installSecrets: [NPM_TOKEN]',
  );
  expect((await agent.deploy(files)).error.message).toContain('needs the secret NPM_TOKEN, which is not set');

  for (const name of ['NPM_TOKEN', 'OTHER'])
    await agent.call('setProjectSecret', { name, body: { value: `value-of-${name}` } });
  const { id: deploymentId } = await agent.deploy(files);
  const { items } = await agent.call('listDeploymentLogs', { deploymentId });
  expect(items.at(-1)).toMatchObject({ stream: 'install', text: expect.stringMatching(/^token \S+.*, other \.$/) });
  expect(await site.dump()).not.toContain('value-of-');

  const stampIn = async (where) => (await where.run([{ name: 'read', does: 'shell', amount: 'cat link' }])).output[0];
  const stamp = await stampIn(agent);
  const staging = agent.in('staging');
  await staging.rollout((await staging.call('promote', { body: { deploymentId } })).id);
  await agent.resize('small-1x');
  expect([stamp, await stampIn(agent), await stampIn(staging)]).toEqual([
    expect.stringMatching(/^\d{15,}/),
    stamp,
    stamp,
  ]);
});

test("an install trusts the server's extra authorities, and gets no key that is in their file", async () => {
  const pem = readFileSync(join(site.folder, 'both.pem'));
  const registry = createServer({ key: pem, cert: pem }, (_, response) => response.end('{}')).listen(0, '127.0.0.1');
  await once(registry, 'listening');
  onTestFinished(() => registry.close().closeAllConnections());

  const { agent } = await newAgent(site);
  const ping = `node -e "fetch('https://localhost:${registry.address().port}')"`;
  const { error, status } = await agent.deploy(installing(`${ping} && ! grep KEY "$NODE_EXTRA_CA_CERTS"`));
  expect(error ?? status).toBe('active');
});

test('an install that a controller kill cuts off is begun again', async () => {
  const { agent, world } = await newAgent(site);
  const wait = `fetch('${world.url}/effect', { method: 'POST', body: JSON.stringify({ name: 'install', gate: 'go' }) })`;
  const deployment = agent.call('deploy', {
    body: { artifactId: await agent.upload(installing(`node -e "${wait}"`)) },
  });
  await world.reached('install');
  await site.controller.kill();
  await site.controller.start();
  await world.reached('install', 2);
  world.open('go');
  expect((await agent.rollout((await deployment).id)).status).toBe('active');
});

test.runIf(host.sandboxes)("an install sees nothing of the server's data", async () => {
  const { agent } = await newAgent(site);
  // Without a uid of its own, its files are beneath the data folder, so the way there shows.
  const { error } = await agent.deploy(installing(`cat ${site.controller.dataDir}/admin-token`));
  expect(error.lastLogLines.join()).toContain('No such file');
});

describe('with small limits', () => {
  const small = useInstallation({
    env: {
      BERTHAGE_INSTALL_MEMORY_MIB: '128',
      BERTHAGE_MAX_UNPACKED_BYTES: String(8 << 20),
    },
  });

  test.concurrent.for([
    ['node -e "const kept = Buffer.alloc(4e8, 1); setTimeout(() => kept, 60000)"', 'ran out of memory'],
    ['head -c 9000000 /dev/zero > large', 'unpacks to more than the limit of 8 MiB'],
    ['mkfifo pipe', '"./pipe" is of type FIFO'],
  ])('%s fails: %s', async ([command, words], { expect }) => {
    const agent = await Agent.create(small);
    expect((await agent.deploy(installing(command))).error).toMatchObject({
      code: 'INSTALL_FAILED',
      message: expect.stringContaining(words),
    });
  });
});

describe('with a short time limit', () => {
  const hurried = useInstallation({ env: { BERTHAGE_INSTALL_TIMEOUT_MS: '1000' } });

  test('an install that hangs is killed', async () => {
    const { agent } = await newAgent(hurried);
    expect((await agent.deploy(installing('sleep 600'))).error.message).toBe('The install did not end within 1 s.');
  });
});
