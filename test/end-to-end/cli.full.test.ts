import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, rmSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { agentFolder } from '../support/agent';
import { BIN, cleanEnv } from '../support/cli';
import { deployedAgent, newAgent, useSharedInstallation } from '../support/fixtures';
import { endProcess, times, until } from '../support/wait';

const site = useSharedInstallation();

const signedIn = () => cleanEnv(site.folder, { BERTHAGE_URL: site.url, BERTHAGE_TOKEN: site.token });

test('logs can be followed, and a reader that leaves early causes no error', async () => {
  const { agent } = await deployedAgent(site);
  const child = spawn(process.execPath, [BIN, 'logs', '--follow', '--env', 'production', '--project', agent.project], {
    env: signedIn(),
  });
  onTestFinished(() => endProcess(child, 'SIGKILL'));
  let [stdout, stderr] = ['', ''];
  child.stdout.on('data', (text) => (stdout += text));
  child.stderr.on('data', (text) => (stderr += text));
  const exited = once(child, 'close');
  await agent.run([{ name: 'say', does: 'print', amount: 'first' }]);
  await until(() => stdout.includes('first'));
  child.stdout.destroy();
  await agent.run([{ name: 'say', does: 'print', amount: times(2000, () => 'more').join('\n') }]);
  expect([(await exited)[0], stderr]).toEqual([0, '']);
});

test('a deploy whose reader has left still waits for the rollout, and exits by its result', async () => {
  const { agent } = await newAgent(site);
  const cwd = agentFolder(site, { 'worker.js': 'process.exit(3)' });
  const child = spawn(process.execPath, [BIN, 'deploy', '--project', agent.project], { cwd, env: signedIn() });
  child.stdout.destroy();
  child.stderr.destroy();
  const [code] = await once(child, 'close');
  expect([code, (await agent.call('listDeployments')).items[0]?.status]).toEqual([1, 'failed']);
});

const write = (folder, files) => {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
};

test('a bundle honours ignore files, never holds .env or .git, and is the same artifact each time', async () => {
  const { agent } = await newAgent(site);
  const folder = agentFolder(site);
  rmSync(join(folder, 'endpoint.py'));
  const longName = `${'deep/'.repeat(30)}naïve ${'n'.repeat(120)}.txt`;
  write(folder, {
    ...Object.fromEntries(
      ['.env', '.env.local', 'sub/.env', 'a.log', 'kept.log', 'private/a', 'sub/b.tmp', 'c.tmp', longName].map(
        (name) => [name, 'x'],
      ),
    ),
    '.gitignore': '\ufeff*.log\r\n!.env\r\n',
    '.berthageignore': Buffer.from('\ufeffprivate/\r\n!kept.log\r\n', 'utf16le'),
    'sub/.gitignore': '*.tmp',
  });
  symlinkSync('c.tmp', join(folder, 'link'));
  symlinkSync('.env', join(folder, 'settings'));
  const git = (...args) =>
    execFileSync('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args], {
      cwd: folder,
      env: cleanEnv(folder),
      stdio: 'ignore',
    });
  git('init');
  git('commit', '--allow-empty', '-m', 'First');

  const deploy = async (...flags) =>
    JSON.parse((await agent.cli(['deploy', folder, '--env', 'production', '--json', ...flags])).stdout);
  const first = await deploy();
  expect(first.source.message).toBe('First');
  const [listing] = (
    await agent.run([
      {
        name: 'ls',
        does: 'shell',
        amount: "find . -type f ! -path './node_modules/*' ! -name '*.js*' ! -name '*ignore'",
      },
    ])
  ).output;
  expect(listing.trim().split('\n').sort()).toEqual([
    './berthage.yaml',
    './c.tmp',
    `./${longName}`,
    './kept.log',
    './link',
  ]);

  utimesSync(join(folder, 'worker.js'), 1, 1);
  expect((await deploy('--no-wait')).artifactId).toBe(first.artifactId);
});
