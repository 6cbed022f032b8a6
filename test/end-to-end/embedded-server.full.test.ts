import { existsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { listProcesses } from '../../libs/runtimes/src/process/process-table';
import { echoes } from '../support/advice';
import { cgroupOf } from '../support/cgroups';
import { cleanEnv, runCli } from '../support/cli';
import { deployedAgent, endReasons, host, isAlive, useInstallation } from '../support/fixtures';
import { playStory } from '../support/story';
import { until } from '../support/wait';

const site = useInstallation({ embedded: true });

test('the main story plays on the embedded database', () => playStory(site, 'incident-agent'));

test('usage, samples and advice work the same', async () => {
  const { agent } = await deployedAgent(site);
  await echoes(agent, 3);
  await until(async () => (await agent.call('getWorkerSamples')).workers[0].samples.length > 1);
  expect((await agent.call('getUsage')).activity.runs).toBe(3);
  expect((await agent.call('getAdvice')).peaks.count).toBe(3);
});

test('a clean shutdown drains the workers and leaves nothing; the next start carries on', async () => {
  const server = site.controller;
  const { agent, world } = await deployedAgent(site);
  const runId = await agent.submit([
    { name: 'detach', does: 'detachChild' },
    { name: 'pay', gate: 'go', policy: 'default' },
    { name: 'after' },
  ]);
  await world.reached('pay');
  const [{ pid }] = await agent.settlesAt(1);
  const family = [
    pid,
    ...listProcesses()
      .filter(({ parent }) => parent === pid)
      .map((child) => child.pid),
  ];
  const pools = host.hasCgroups ? Object.values(cgroupOf(pid).folders).map((folder) => dirname(folder)) : [];

  const stopped = server.stop();
  await until(
    () => agent.workers('draining'),
    (workers) => workers.length === 1,
  );
  world.open('go');
  await stopped;
  expect([server.child.exitCode, family.length, family.filter(isAlive), pools.filter(existsSync)]).toEqual([
    0,
    2,
    [],
    [],
  ]);

  await server.start();
  expect(await agent.ended(runId)).toMatchObject({ status: 'completed', output: [null, 2, 3] });
});

test('what was acknowledged survives SIGKILL, and the workers are adopted', async () => {
  const { agent, world } = await deployedAgent(site);
  const runId = await agent.submit([{ name: 'pay', gate: 'go', policy: 'default' }]);
  await world.reached('pay');
  await site.controller.kill();
  await site.controller.start();
  world.open('go');
  expect(endReasons(await agent.ended(runId))).toEqual(['finished']);
});

test('the CLI finds the server of its data folder with no login, and a second server is kept out', async () => {
  const { dataDir } = site.controller;
  const env = cleanEnv(site.folder, { BERTHAGE_DATA_DIR: dataDir });
  expect((await runCli('auth status', { env })).stdout).toContain(`Server: ${site.url}`);
  expect(statSync(join(dataDir, 'admin-token')).mode & 0o777).toBe(0o600);
  expect(await runCli('server --port 0', { env })).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^Another server \(pid \d+\) is using/),
  });
});
