import { existsSync, mkdtempSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cleanEnv, runCli } from '../support/cli';
import { useSharedInstallation } from '../support/fixtures';

const site = useSharedInstallation();

function folderWith(files = {}) {
  const cwd = mkdtempSync(join(site.folder, 'init-'));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
  return cwd;
}
const signedOut = (args, cwd) => runCli(args, { cwd, env: cleanEnv(folderWith()) });
const read = (cwd, file) => readFileSync(join(cwd, file), 'utf8');

test.each([
  ['javascript', ['worker.js']],
  ['typescript', ['.gitignore', 'package.json', 'src', 'tsconfig.json']],
  ['python', ['.gitignore', 'test_worker.py', 'worker.py']],
])('the %s template is written with no login, and a second init creates the project', async (template, files) => {
  const cwd = folderWith();
  const first = await signedOut(`init --template ${template}`, cwd);
  expect(first).toMatchObject({ code: 0, stdout: expect.stringMatching(/not signed in.*\n {2}berthage init /s) });
  const written = readdirSync(cwd);
  expect(written).toEqual(expect.arrayContaining(['berthage.yaml', ...files]));

  const [, slug] = /^project: (.*)/.exec(read(cwd, 'berthage.yaml'));
  const second = await site.cli(`init --project default/${slug}`, { cwd });
  expect(second.stdout).toContain(`Created the project default/${slug}.`);
  expect(readdirSync(cwd)).toEqual(written);
  expect((await site.cli(`project delete ${slug} --yes`)).code).toBe(0);
});

test('init keeps the files of a Node project, and adds a worker that fits it', async () => {
  const cwd = folderWith({ 'package.json': '{}', 'package-lock.json': '{}' });
  const { stdout } = await signedOut('init --template typescript --project mine', cwd);
  expect(stdout).toContain('has its own package.json, so the worker is plain JavaScript');
  expect(read(cwd, 'package.json')).toBe('{}');
  expect(read(cwd, 'berthage.yaml')).toBe('project: mine\ncommand: node worker.mjs\ninstall: npm ci --omit=dev\n');
});

test("init keeps a user's .gitignore, worker and links", async () => {
  const node = folderWith({ '.gitignore': 'mine\n' });
  await signedOut('init --template typescript', node);
  expect([read(node, '.gitignore'), read(node, '.berthageignore')]).toEqual(['mine\n', 'node_modules/\ndist/\n.env\n']);

  const python = folderWith({ 'worker.py': 'mine' });
  await signedOut('init --template python', python);
  expect([readdirSync(python), read(python, 'worker.py')]).toEqual([['berthage.yaml', 'worker.py'], 'mine']);

  const linked = folderWith();
  symlinkSync('elsewhere.js', join(linked, 'worker.js'));
  expect((await signedOut('init', linked)).stdout).toContain('Kept your worker.js.');
  expect(existsSync(join(linked, 'elsewhere.js'))).toBe(false);
});

test('init writes nothing for a name that no server would take', async () => {
  const cwd = folderWith();
  const { code, stderr } = await signedOut(['init', '--project', 'My Agent'], cwd);
  expect([code, stderr, readdirSync(cwd)]).toEqual([2, expect.stringContaining('cannot name a project'), []]);
});
