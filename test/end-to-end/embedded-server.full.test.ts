import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { listProcesses } from '../../libs/runtimes/src/process/process-table';
import { setSecret, shell, variable } from '../access/secrets';
import { echoes } from '../support/advice';
import { cgroupOf } from '../support/cgroups';
import { cleanEnv, runCli } from '../support/cli';
import { deployedAgent, endReasons, host, isAlive, newAgent, useInstallation } from '../support/fixtures';
import { ON_MICRO, playStory } from '../support/story';
import { until } from '../support/wait';

const site = useInstallation({ embedded: true, env: { BERTHAGE_SECRET_KEY: '' } });

test('the main story plays on the embedded database', async () => {
  await site.call('updateSize', { name: 'micro', body: { default: true } });
  await playStory(site, 'incident-agent', ON_MICRO);
});

describe('secrets', () => {
  test('the server makes a key of its own, and rotates it', async () => {
    const file = join(site.controller.dataDir, 'secret-key');
    expect([site.controller.stdout.includes(file), statSync(file).mode & 0o777]).toEqual([true, 0o600]);
    const { agent } = await newAgent(site);
    await setSecret(agent, 'KEY', 'from before');
    expect((await site.call('rotateSecretKey')).keys).toMatchObject([{ projects: 1 }, { projects: 0 }]);
    expect(readFileSync(file, 'utf8').trim().split('\n')).toHaveLength(2);
    await agent.deploy();
    expect(await variable(agent, 'KEY')).toBe('from before');
  });

  test.runIf(host.switchesUid && host.sandboxes)(
    "a confined worker reaches neither the server's things nor another project's, and its variables do not run as root",
    async () => {
      const { dataDir, child, stdout } = site.controller;
      expect(stdout).toMatch(/Confinement: a uid per project, and bubblewrap/);
      const [{ agent }, { agent: other }] = [await newAgent(site), await newAgent(site)];
      await setSecret(other, 'KEY', 'of the other project');
      // The loader of any program that gets these writes a file, as whichever user that program is.
      await setSecret(agent, 'LD_DEBUG', 'files');
      await setSecret(agent, 'LD_DEBUG_OUTPUT', join(dataDir, 'written'));
      await Promise.all([agent.deploy(), other.deploy()]);
      const [[{ pid }], otherHome] = [await other.settlesAt(1), (await shell(other, 'touch ~/note; echo ~')).trim()];
      const socket = /\S+\.s\.PGSQL\S*/.exec(
        readFileSync('/proc/net/unix', 'utf8')
          .split('\n')
          .find((line) => line.includes(site.folder) && line.includes('PGSQL')),
      )[0];

      const connect = `node -e "require('net').connect('${socket}').on('connect', () => process.exit(console.log('in')))"`;
      for (const command of [
        `cat ${dataDir}/secret-key`,
        `ls ${dataDir}/database`,
        `cat /proc/${child.pid}/environ`,
        `cat /proc/${pid}/environ`,
        `cat ${otherHome}/note`,
        connect,
        ...(host.hasCgroups ? ['echo 1G > $BERTHAGE_CGROUP_DIR/memory.limit_in_bytes'] : []),
      ])
        expect([command, await shell(agent, `unset LD_DEBUG; ${command}`)]).toEqual([
          command,
          expect.stringMatching(/No such file|Read-only|ENOENT|EACCES|Permission denied/),
        ]);
      expect(await shell(agent, 'echo "[$KEY]"')).toContain('[]');
      expect(readdirSync(dataDir).filter((name) => name.startsWith('written'))).toEqual([]);
    },
  );
});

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
