import { once } from 'node:events';
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { create } from 'tar';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { BIN, cleanEnv, runCli } from '../support/cli';
import { dev } from '../support/customer-hosted';
import { newAgent, useSharedInstallation } from '../support/fixtures';
import { loopbackServer } from '../support/loopback-server';
import { runProgram } from '../support/own-workers';
import { until } from '../support/wait';

const site = useSharedInstallation();

/** A registry with the template's development packages, as this repository has them installed. */
let registry, registryUrl;
beforeAll(async () => {
  const answers = new Map();
  registry = createServer(({ url }, response) => {
    const answer = answers.get(decodeURIComponent(url));
    response.writeHead(answer ? 200 : 404).end(answer);
  }).listen(0, '127.0.0.1');
  await once(registry, 'listening');
  registryUrl = `http://127.0.0.1:${registry.address().port}`;
  for (const name of ['typescript', '@types/node', 'undici-types']) {
    const cwd = join('node_modules', name);
    const { version, bin, dependencies } = JSON.parse(readFileSync(join(cwd, 'package.json'), 'utf8'));
    const release = { name, version, bin, dependencies, dist: { tarball: `${registryUrl}/${name}.tgz` } };
    answers.set(
      `/${name}`,
      JSON.stringify({ name, 'dist-tags': { latest: version }, versions: { [version]: release } }),
    );
    answers.set(`/${name}.tgz`, await buffer(create({ cwd, prefix: 'package' }, ['.'])));
  }
});
afterAll(() => registry.close().closeAllConnections());

async function initialized(template) {
  const { agent } = await newAgent(site);
  const cwd = mkdtempSync(join(site.folder, 'init-'));
  writeFileSync(join(cwd, '.npmrc'), `registry=${registryUrl}\naudit=false\nupdate-notifier=false\n`);
  const { stdout } = await agent.cli(`init --template ${template}`, { cwd });
  const [, steps] = /Next:\n(.*)\n {2}berthage deploy\n/s.exec(stdout);
  const followSteps = async () => {
    const env = { PATH: `${dirname(BIN)}:${process.env.PATH}`, PYTHONDONTWRITEBYTECODE: '1' };
    const program = runProgram(site, ['/bin/sh', '-ec', steps], { cwd, env });
    expect(await program.exited, program.output).toBe(0);
    return program.output;
  };
  return { agent, cwd, followSteps };
}

const greetingIn = async (agent) => (await agent.run([], { workflow: 'hello', input: {} })).output.greeting;

test('the TypeScript template deploys straight after init', async () => {
  const { agent, cwd } = await initialized('typescript');
  const { code, stdout, stderr } = await site.cli('deploy', { cwd });
  expect(code, stdout + stderr).toBe(0);
  expect(await greetingIn(agent.in('preview'))).toBe('Hello, world');
});

test('the TypeScript template passes its test, and dev compiles each change', async () => {
  const { agent, cwd, followSteps } = await initialized('typescript');
  expect(await followSteps()).toMatch(/pass 1\b/);
  for (const file of ['package.json', 'package-lock.json'])
    expect(readFileSync(join(cwd, file), 'utf8')).not.toMatch(/file:(\/|\.\.)/);

  const file = join(cwd, 'src/hello.ts');
  const source = readFileSync(file, 'utf8');
  writeFileSync(file, source.replace('(lookUp, name)', '(lookUp, 7)'));
  const program = dev(site, cwd);
  await until(() => program.output.includes('berthage:predev failed; waiting for a change'));
  expect(program.output).toContain("'number' is not assignable to parameter of type 'string'");
  writeFileSync(file, source.replace('Hello, ', 'Welcome, '));
  expect(await greetingIn(agent.in('dev'))).toBe('Welcome, world');
});

test('the Python template passes its test', async () => {
  const { followSteps } = await initialized('python');
  expect(await followSteps()).toMatch(/Ran 1 test.*OK/s);
});

test('init writes a template while the server is down', async () => {
  const url = await loopbackServer((request) => request.destroy());
  const cwd = mkdtempSync(join(site.folder, 'init-'));
  const env = cleanEnv(cwd, { BERTHAGE_URL: url, BERTHAGE_TOKEN: 'key' });
  const result = await runCli('init', { cwd, env });
  expect(result).toMatchObject({ code: 0, stdout: expect.stringMatching(/Cannot reach.*\nWrote worker.js/) });
});
