import { existsSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { childOf } from '../../libs/runtimes/src/process/cgroups/locate';
import { cgroupOf } from '../support/cgroups';
import { listProcesses } from '../../libs/runtimes/src/process/process-table';
import { version } from '../support/agent';
import { cleanEnv, runCli } from '../support/cli';
import { deployedAgent, endReasons, host, isAlive, newAgent, useInstallation } from '../support/fixtures';
import { times, until } from '../support/wait';

const site = useInstallation({ env: { BERTHAGE_MAX_WORKER_PROCESSES: '64', BERTHAGE_MAX_LOG_LINES: '100' } });
const shell = async (agent, command) =>
  (await agent.run([{ name: 'shell', does: 'shell', amount: command }])).output[0];

test.runIf(host.hasCgroups)(
  "a worker is in a cgroup of its own beneath the server's, with its size as the limits",
  async () => {
    const { agent } = await deployedAgent(site, { size: 'small-1x' });
    const [{ id, pid, enforcement }] = await agent.settlesAt(1);
    const { version: cgroupVersion, folders } = cgroupOf(pid);
    const read = (controller, file) => readFileSync(join(folders[controller], file), 'utf8').trim();
    const limits =
      cgroupVersion === 1
        ? [read('memory', 'memory.limit_in_bytes'), read('cpu', 'cpu.shares'), read('cpu', 'cpu.cfs_quota_us')]
        : [read('memory', 'memory.max'), read('cpu', 'cpu.weight'), read('cpu', 'cpu.max').split(' ')[0]];
    expect([enforcement, ...limits]).toEqual([
      `cgroup-v${cgroupVersion}`,
      '536870912',
      cgroupVersion === 1 ? '512' : '50',
      '200000',
    ]);
    expect(folders).toEqual(childOf(cgroupOf('self'), `${/berthage-\w+/.exec(folders.memory)[0]}/${id}`).folders);

    expect(await shell(agent, 'for n in $(seq 100); do sleep 1 & done')).toMatch(/fork/i);
    await agent.call('stopEnvironment');
    await until(() => Object.values(folders).every((folder) => !existsSync(folder)));
  },
);

test("a worker inherits nothing of the server's environment", async () => {
  const { agent } = await deployedAgent(site);
  const [variables] = (await agent.run([{ name: 'env', does: 'environment' }])).output;
  expect(variables.BERTHAGE_MEMORY_MIB).toBe('256');
  expect(JSON.stringify(variables)).not.toMatch(new RegExp(`postgres:|redis:|${site.token}`));
});

describe.each([
  ['with bubblewrap', host.sandboxes, 'auto'],
  ['with a uid alone', host.switchesUid, 'none'],
])('%s', (_, isPossible, sandbox) => {
  describe.runIf(isPossible)('a worker', () => {
    const confined = useInstallation({ env: { BERTHAGE_SANDBOX: sandbox } });

    test("cannot read the data folder or another project's code, change its own, or raise its limit", async () => {
      const [{ agent }, { agent: other }] = [await deployedAgent(confined), await deployedAgent(confined)];
      const otherCode = (await shell(other, 'pwd')).trim();
      const refused = /Permission denied|No such file|Read-only|nonexistent/;
      const tries = [
        `cat ${confined.controller.dataDir}/admin-token`,
        `cat ${otherCode}/worker.js`,
        'touch worker.js',
        ...(host.hasCgroups ? ['echo 1G > $BERTHAGE_CGROUP_DIR/memory.limit_in_bytes'] : []),
      ];
      for (const command of tries) expect(await shell(agent, command)).toMatch(refused);
      expect(await shell(agent, 'echo kept > $HOME/note && cat $HOME/note')).toBe('kept\n');
      if (host.switchesUid)
        expect(new Set(['0\n', await shell(agent, 'id -u'), await shell(other, 'id -u')]).size).toBe(3);
    });
  });
});

describe('logs', () => {
  test('keep both streams and awkward bytes, and reach a terminal as plain text', async () => {
    const { agent } = await newAgent(site);
    const atStartUp = String.raw`() => { console.log('out \x1b[2J \0 😀'); console.error('err'); }`;
    const { id } = await agent.deploy(version({ atStartUp }));
    const { items } = await until(
      () => agent.call('listDeploymentLogs', { deploymentId: id }),
      (logs) => logs.items.length === 2,
    );
    expect(items).toMatchObject([
      { stream: 'stdout', text: 'out \x1b[2J ␀ 😀' },
      { stream: 'stderr', text: 'err' },
    ]);
    expect((await agent.cli('logs --env production')).stdout).toContain('out \\u001b[2J ␀ 😀\n');
  });

  test('are bounded: the newest lines stay', async () => {
    const { agent } = await deployedAgent(site);
    await agent.run([{ name: 'flood', does: 'print', amount: times(5000, (at) => `line ${at}`).join('\n') }]);
    const { items } = await until(
      () => agent.call('listEnvironmentLogs', { query: { limit: 1000 } }),
      (logs) => logs.items.at(-1)?.text === 'line 4999',
    );
    expect(items.length).toBeLessThanOrEqual(110);
  });
});

describe('with no cgroup', () => {
  const watched = useInstallation({ env: { BERTHAGE_ENFORCEMENT: 'watchdog' } });

  test.each(['leak', 'childAllocates'])(
    'the watchdog kills a worker whose process tree passes its size (%s)',
    async (does) => {
      expect(watched.controller.stdout).toMatch(/Limits: watchdog.*BERTHAGE_ENFORCEMENT/);
      const { agent } = await deployedAgent(watched);
      const { error, attempts } = await agent.run([
        { name: 'hog', does, amount: 400, policy: 'default' },
        { name: 'stay', gate: 'never' },
      ]);
      expect(error.code).toBe('WORKER_OOM_KILLED');
      expect((await agent.workers('exited')).find(({ id }) => id === attempts[0].workerId)).toMatchObject({
        enforcement: 'watchdog',
        exit: { verdict: 'oom', evidence: expect.stringContaining('watchdog') },
      });
    },
  );

  test('signal 9 is a suspected oom', async () => {
    const { agent, world } = await deployedAgent(watched);
    const runId = await agent.submit([{ name: 'cut', gate: 'never', policy: 'default' }]);
    await agent.signal((await world.reached('cut'))[0]);
    const run = await agent.ended(runId);
    expect([endReasons(run)[0], run.error.code]).toEqual(['oom_suspected', 'WORKER_OOM_KILLED']);
    expect(run.error.message).toContain('probably for memory');
  });
});

describe('on the embedded database', () => {
  const embedded = useInstallation({ embedded: true });

  test('a clean shutdown drains the workers and leaves nothing; the next start carries on', async () => {
    const server = embedded.controller;
    const { agent, world } = await deployedAgent(embedded);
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
    const { agent, world } = await deployedAgent(embedded);
    const runId = await agent.submit([{ name: 'pay', gate: 'go', policy: 'default' }]);
    await world.reached('pay');
    await embedded.controller.kill();
    await embedded.controller.start();
    world.open('go');
    expect(endReasons(await agent.ended(runId))).toEqual(['finished']);
  });

  test('the CLI finds the server of its data folder with no login, and a second server is kept out', async () => {
    const { dataDir } = embedded.controller;
    const env = cleanEnv(embedded.folder, { BERTHAGE_DATA_DIR: dataDir });
    expect((await runCli('auth status', { env })).stdout).toContain(`Server: ${embedded.url}`);
    expect(statSync(join(dataDir, 'admin-token')).mode & 0o777).toBe(0o600);
    expect(await runCli('server --port 0', { env })).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^Another server \(pid \d+\) is using/),
    });
  });
});

test('a server that cannot start says why in one line', async () => {
  const boot = async (args, env) =>
    (await runCli(`server --data-dir ${site.folder}/unused ${args}`, { env: cleanEnv(site.folder, env) })).stderr;
  const database = { DATABASE_URL: site.databaseUrl };
  expect(await boot('--port 0', { BERTHAGE_LEASE_MS: '15s' })).toBe(
    'BERTHAGE_LEASE_MS must be a whole number of at least 1000, not "15s".\n',
  );
  expect(await boot('--role api', {})).toMatch(/^--role api needs DATABASE_URL and REDIS_URL.*\n$/);
  expect(await boot(`--port ${site.controller.port}`, database)).toMatch(/^Port \d+ is in use.*\n$/);
  expect(await boot('--port 0', { DATABASE_URL: `${site.databaseUrl}_none` })).toMatch(
    /^The database at DATABASE_URL cannot be used: .*does not exist\n$/,
  );
  const noEngine = {
    BERTHAGE_RUNTIME: 'docker',
    BERTHAGE_WORKER_API_URL: site.url,
    DOCKER_HOST: `unix://${site.folder}/none`,
  };
  expect(await boot('--port 0', { ...database, ...noEngine, REDIS_URL: process.env.TEST_REDIS_URL })).toMatch(
    /^Cannot use Docker at .*ENOENT.*\n$/,
  );

  await site.sql(
    "INSERT INTO _prisma_migrations (id, checksum, migration_name, finished_at) VALUES ('x', 'x', '99990101000000_later', now())",
  );
  expect(await boot('--port 0', database)).toMatch(/^The database is from a newer Berthage/);
});
