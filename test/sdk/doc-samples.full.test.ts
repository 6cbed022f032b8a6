import { execFile } from 'node:child_process';
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseManifest, WebhookEvent } from '@berthage/contracts';
import { afterAll, expect, test } from 'vitest';
import { ScriptedServer } from '../conformance/scripted-server';

const pages = [
  'README.md',
  ...readdirSync('docs', { recursive: true })
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];
const samples = pages.flatMap((page) =>
  [...readFileSync(page, 'utf8').matchAll(/^```(\w+)\n([^]*?)^```/gm)].map(([, language, source], at) => ({
    page,
    language,
    source,
    // A sample that another imports, or that is a test, names its file in its first line.
    file:
      /^(?:\/\/|#) ([\w.]+\.\w+)\n/.exec(source)?.[1] ??
      `${page.replace(/\W/g, '_')}_${at}.${language.replace('python', 'py')}`,
  })),
);
const code = samples.filter(({ language }) => ['js', 'ts', 'python'].includes(language));

const folder = mkdtempSync(join(tmpdir(), 'berthage-docs-'));
cpSync('dist/sdk', join(folder, 'node_modules/@berthage/sdk'), { recursive: true });
for (const name of ['ai', '@ai-sdk', '@types', 'standardwebhooks', 'zod'])
  symlinkSync(resolve('node_modules', name), join(folder, 'node_modules', name));
writeFileSync(join(folder, 'package.json'), '{"type": "module"}');
for (const { file, source } of code) writeFileSync(join(folder, file), source, { flag: 'wx' });
afterAll(() => rmSync(folder, { recursive: true }));

const env = {
  HOME: process.env.HOME,
  PATH: process.env.PATH,
  PYTHONPATH: resolve('dist/sdk-python/src'),
  PYTHONDONTWRITEBYTECODE: '1',
};
const run = (command, ...args) =>
  new Promise((done) =>
    execFile(command, args, { cwd: folder, env }, (error, stdout, stderr) =>
      done(error ? stdout + stderr || error.message : 'ok'),
    ),
  );

test('the TypeScript samples compile against the types that the SDK ships', async () => {
  const files = code.filter(({ language }) => language === 'ts').map(({ file }) => file);
  expect(files.length).toBeGreaterThan(0);
  const options = ['--strict', '--skipLibCheck', '--module', 'nodenext', '--target', 'es2022', '--types', 'node'];
  expect(await run(resolve('node_modules/typescript/bin/tsc'), ...options, ...files)).toBe('ok');
});

test.each(code.filter(({ language }) => language !== 'ts'))(
  '$file of $page runs',
  async ({ language, file, source }) => {
    if (file.endsWith('.test.js')) expect(await run(process.execPath, '--test', file)).toBe('ok');
    else if (language === 'js') expect(await run(process.execPath, '--check', file)).toBe('ok');
    else if (file.startsWith('test_')) expect(await run('python3', '-m', 'unittest', file)).toBe('ok');
    else if (!source.includes('serve([')) expect(await run('python3', file)).toBe('ok');
    else {
      const server = await ScriptedServer.start({ command: `python3 ${file}`, cwd: folder, env });
      expect(await server.run({ service: 'checkout' }, { workflow: 'triage' })).toMatchObject({ outcome: 'completed' });
    }
  },
);

test('the manifests and the webhook event are valid', () => {
  const manifests = samples.filter(({ file }) => file === 'berthage.yaml');
  expect(new Set(manifests.map(({ source }) => parseManifest(Buffer.from(source)).error))).toEqual(
    new Set([undefined]),
  );
  const event = JSON.parse(
    samples.find(({ page, language }) => page === 'docs/guides/webhooks.md' && language === 'json').source,
  );
  expect(WebhookEvent.parse(event)).toEqual(event);
});
