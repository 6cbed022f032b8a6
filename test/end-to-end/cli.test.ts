import { mkdirSync, mkdtempSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { agentFolder } from '../support/agent';
import { cleanEnv, runCli, spawnCli } from '../support/cli';
import { deployedAgent, newAgent, useSharedInstallation } from '../support/fixtures';
import { unique } from '../support/installation';
import { newOrg, quickMember } from '../support/members';

const site = useSharedInstallation();

test('starting the CLI loads no package but commander, and no schema', () => {
  const [loaded, packages] = [new Map([['./cli.js', '']]), new Set()];
  for (const file of loaded.keys()) {
    loaded.set(file, readFileSync(join('dist', file), 'utf8'));
    for (const [, name] of loaded.get(file).matchAll(/^import (?:.* from )?"(.+)";$/gm)) {
      if (name.startsWith('./')) loaded.set(name, loaded.get(name) ?? '');
      else if (!name.startsWith('node:')) packages.add(name);
    }
  }
  expect([...packages]).toEqual(['commander']);
  expect([...loaded].filter(([, code]) => code.includes('ZodError')).map(([file]) => file)).toEqual([]);
});

test('init, deploy and run work in an empty folder, from two files', async () => {
  const cwd = join(site.folder, 'My First Agent');
  mkdirSync(cwd);
  const org = await newOrg(site);
  const env = { BERTHAGE_TOKEN: (await quickMember(site, org, 'admin')).token };
  expect((await site.cli('init', { cwd, env })).stdout).toContain(`Created the project ${org}/my-first-agent`);
  expect(readdirSync(cwd)).toEqual(['berthage.yaml', 'worker.js']);
  mkdirSync(join(cwd, 'below'));
  expect((await site.cli('deploy', { cwd: join(cwd, 'below'), env })).stdout).toMatch(
    /Environment: preview\nStatus: active/,
  );
  const signedIn = cleanEnv(site.folder, { ...env, BERTHAGE_URL: site.url });
  expect(
    await spawnCli('run hello --input -', { cwd, env: signedIn, input: '\ufeff{"name": "Berthage"}\r\n' }),
  ).toMatchObject({
    code: 0,
    stdout: '{"greeting":"Hello, Berthage","letters":8}\n',
  });
  expect((await site.cli('project delete my-first-agent --yes', { env })).code).toBe(0);
});

test('init beside a manifest that names no project says what to add', async () => {
  const project = `default/beside-${unique()}`;
  const { stdout } = await site.cli(`init --project ${project}`, { cwd: agentFolder(site) });
  expect(stdout).toContain(`add "project: ${project}" to berthage.yaml`);
});

test('an image with a tag that moves gets a warning', async () => {
  const { agent } = await newAgent(site);
  const warns = async (image) => (await agent.cli(`deploy --image ${image}`)).stderr.includes('a tag that moves');
  const images = ['agent', 'localhost:5000/agent', 'agent:latest', 'agent:1.2', `agent@sha256:${'0'.repeat(64)}`];
  expect(await Promise.all(images.map(warns))).toEqual([true, true, true, false, false]);
});

describe('a bundle', () => {
  test.each([
    [
      'a link out of the folder',
      (folder) => symlinkSync(site.folder, join(folder, 'out')),
      /^out is a link that leads out/,
    ],
    [
      'a size in the manifest',
      (folder) => writeFileSync(join(folder, 'berthage.yaml'), 'command: x\nresources:\n  limits:\n    memory: 2Gi\n'),
      /resources: .*berthage worker-size set/,
    ],
    [
      'a broken manifest',
      (folder) => writeFileSync(join(folder, 'berthage.yaml'), 'command: ['),
      /berthage.yaml is not valid YAML/,
    ],
  ])('with %s is refused before anything is deployed', async (_, spoil, message) => {
    const { agent } = await newAgent(site);
    const folder = agentFolder(site);
    spoil(folder);
    expect(await agent.cli(['deploy', folder])).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(message),
    });
    expect((await agent.call('listDeployments')).items).toEqual([]);
  });
});

describe('with no terminal', () => {
  test.each([
    ['an open pipe', undefined],
    ['closed input', ''],
  ])('and %s, a change without --yes is refused at once', async (_, input) => {
    const { agent } = await newAgent(site);
    const { code, stdout, stderr } = await agent.cli('worker-size set small-1x --env production', { input });
    expect([code, stderr]).toEqual([2, expect.stringContaining('--yes')]);
    expect(stdout + stderr).not.toContain('\x1b');
    expect((await agent.cli('worker-size set small-1x --env production --dry-run')).code).toBe(0);
    expect((await agent.call('getEnvironment')).size.name).toBe('micro');
  });

  test.each([
    ['worker-size list', { BERTHAGE_TOKEN: '' }, 4, /BERTHAGE_TOKEN/],
    ['worker-size list', { BERTHAGE_TOKEN: 'bth_pk_wrong' }, 4, /incomplete or mistyped/],
    ['worker-size list', { BERTHAGE_URL: 'localhost' }, 2, /BERTHAGE_URL must be a URL/],
    ['worker-size lsit', {}, 2, /Did you mean list/],
    ['worker-size show', {}, 2, /Pass --project/],
    ['worker-size show --project none', {}, 1, /no project none/],
    ['worker-size set micro --drain-timeout 10', {}, 2, /with its unit/],
    ['deploy --size micro', {}, 2, /worker-size set micro/],
    ['deployment rollback', {}, 2, /--env/],
    ['env stop', {}, 2, /Which environment/],
    ['run x --input {oops', {}, 2, /--input is not JSON/],
    ['run x --input @missing.json', {}, 2, /Cannot read missing.json/],
    ['run x --memory 512m', {}, 2, /512Mi/],
    ['runs show ..', {}, 1, /was not found/],
  ])('%s with %o exits %i, with the cause and no stack', async (command, env, code, message) => {
    const result = await site.cli(command, { env });
    expect(result).toMatchObject({ code, stdout: '', stderr: expect.stringMatching(message) });
    expect(result.stderr).not.toMatch(/^\s+at /m);
  });

  test('the process exits with the code of its command', async () => {
    expect((await spawnCli('worker-size list', { env: cleanEnv(site.folder) })).code).toBe(4);
  });

  test('a listing has fixed columns, and --json prints the API’s own text and nothing else', async () => {
    const { agent } = await deployedAgent(site);
    expect((await site.cli('worker-size list')).stdout).toMatch(
      /^NAME +SIZE +VCPU +MEMORY\n[^]*small-2x +Small 2x +1 +1 GB +\(default\)\n/,
    );
    expect((await agent.cli('worker-size show')).stdout).toMatch(
      /^Project default: not set\n\nENVIRONMENT +SIZE +SET ON\n/,
    );
    expect((await agent.cli('run echo --env production --input 12345678901234567890 --output json')).stdout).toContain(
      '"input":12345678901234567890',
    );

    const { stdout, stderr } = await agent.cli('worker-size set small-1x --env production --yes --watch --json');
    const [{ deploymentId }] = JSON.parse(stdout).changes;
    expect(stderr).toBe('');
    expect(await site.cli(`deploy status ${deploymentId} --watch`)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('Size: small-1x (0.5 vCPU, 0.5 GB)'),
    });
    for (const listing of [
      'env list',
      'env workers production',
      'deployment list',
      'runs list',
      'incidents list',
      'project list',
      'audit',
      'admin plan list',
      'admin org list',
    ]) {
      const [text, json] = await Promise.all([agent.cli(listing), agent.cli(`${listing} --json`)]);
      expect([listing, text.code, Object.keys(JSON.parse(json.stdout))]).toEqual([listing, 0, ['items', 'nextCursor']]);
    }
  });
});

test('a key read from standard input is stored for its own server only, and can be forgotten', async () => {
  const home = mkdtempSync(join(site.folder, 'home-'));
  const cli = (args, { input, ...env } = {}) => runCli(args, { env: cleanEnv(home, env), input });
  expect((await cli(`auth login --url ${site.url}`, { input: 'bth_pk_wrong' })).code).toBe(4);
  expect((await cli(`auth login --url ${site.url}/`, { input: `${site.token}\r\n` })).stdout).toContain(
    'admin (operator)',
  );
  expect((await cli('auth status')).code).toBe(0);
  expect(await cli('auth status', { BERTHAGE_URL: site.url.replace('127.0.0.1', 'localhost') })).toMatchObject({
    code: 4,
    stderr: expect.stringContaining('not signed in to'),
  });
  await cli('auth logout');
  expect((await cli('auth status')).code).toBe(4);
});

test('the SDK imports nothing but Node and itself', () => {
  const sources = readdirSync('dist/sdk')
    .filter((name) => name.endsWith('.js'))
    .map((name) => readFileSync(join('dist/sdk', name), 'utf8'));
  const imports = sources.flatMap((source) =>
    [...source.matchAll(/(?:from |import\(?) ?"([^"]+)"/g)].map(([, name]) => name),
  );
  expect(imports).toContain('node:http');
  expect(imports.filter((name) => !/^(node:|\.\/)/.test(name))).toEqual([]);
});
