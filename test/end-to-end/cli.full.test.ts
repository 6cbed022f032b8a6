import { spawn } from 'node:child_process';
import { once } from 'node:events';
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
