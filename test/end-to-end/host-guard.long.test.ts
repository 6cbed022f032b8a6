import { describe, expect, test } from 'vitest';
import { expectConfined } from '../support/confinement';
import { charges, deployedAgent, endReasons, host, newAgent, useInstallation } from '../support/fixtures';
import { expectScratchLimit } from '../support/host-guard';
import { does } from '../support/moves';
import { until } from '../support/wait';

const useSmallPool = (env) =>
  useInstallation({
    env: { BERTHAGE_POOL_MEMORY_MIB: '1024', BERTHAGE_PARK_AFTER_MS: '500', BERTHAGE_SCRATCH_MIB: '16', ...env },
  });

/** This goes first in each installation, since the log names the largest workers only once in ten minutes. */
function testNearlyFullPool(site) {
  test('a pool that is nearly full parks idle workers and holds new ones back, until it has room', async () => {
    const idle = await deployedAgent(site);
    const [sleeper] = await idle.agent.settlesAt(1);
    const hog = await deployedAgent(site, { size: 'small-2x' });
    const hogRun = await hog.agent.submit([
      { name: 'grow', does: 'leak', amount: 925 },
      { name: 'hold', gate: 'release' },
    ]);
    const [{ workerId: hogId }] = await hog.world.reached('hold');

    await until(async () => (await idle.agent.workers('parked')).length === 1);
    expect(await idle.agent.workers()).toMatchObject([
      { id: sleeper.id, status: 'parked', exit: { verdict: 'planned' } },
    ]);
    expect(await idle.agent.workers('exited')).toEqual([]);
    expect(await idle.agent.call('getDeployment', { deploymentId: idle.deployment.id })).toMatchObject({
      healthy: true,
    });
    expect(site.controller.log).toMatch(new RegExp(`${sleeper.id}.*Parked a worker`));

    const waiting = await idle.agent.submit([{ name: 'wake' }]);
    await until(async () => (await idle.agent.get(waiting)).waitingFor === 'host_memory');
    const { agent: late } = await newAgent(site);
    const { id: deploymentId } = await late.call('deploy', { body: { artifactId: await late.upload() } });
    await until(async () =>
      (await late.call('getDeployment', { deploymentId })).notes.join().includes('HOST_MEMORY_LOW'),
    );
    expect(await late.workers()).toEqual([]);
    const shortages = site.controller.log.split('\n').filter((line) => line.includes('no worker starts'));
    expect(shortages.map((line) => JSON.parse(line).largest[0].workerId)).toEqual([hogId]);

    hog.world.open('release');
    const runs = [await hog.agent.ended(hogRun), await idle.agent.ended(waiting)];
    expect([runs.map(endReasons), runs.map(charges)]).toEqual([
      [['finished'], ['finished']],
      [0, 0],
    ]);
    expect(await late.rollout(deploymentId)).toMatchObject({ status: 'active', notes: [] });
    await idle.agent.settlesAt(1);
  });
}

describe('with what the host can enforce, and no bubblewrap', () => {
  const site = useSmallPool({ BERTHAGE_SANDBOX: 'none' });

  testNearlyFullPool(site);

  test.runIf(host.switchesUid)(
    "with a uid alone, a worker cannot read the data folder or another project's code, change its own, or raise its limit",
    () => expectConfined(site),
  );

  describe.runIf(host.hasCgroups)('in a pool of 1 GiB', () => {
    test('two workers of 600 MiB are host pressure, and their runs go on uncharged', async () => {
      expect(site.controller.stdout).toContain('hard limit 1073741824 bytes');
      const first = await deployedAgent(site, { size: 'small-2x' });
      const second = await deployedAgent(site, { size: 'small-2x' });
      const holder = await first.agent.submit([does('leak', 600), { name: 'hold', gate: 'release' }]);
      await first.world.reached('hold');
      const grower = await second.agent.run([does('allocate', 600)]);
      first.world.open('release');

      const runs = [await first.agent.ended(holder), grower];
      expect(runs.map(({ status }) => status)).toEqual(['completed', 'completed']);
      expect(new Set(runs.flatMap(endReasons))).toEqual(new Set(['host_pressure', 'finished']));
      expect(runs.map(charges)).toEqual([0, 0]);
    });

    test('a size that can never fit is refused, and the error of a hog says that no size is larger', async () => {
      const { agent } = await deployedAgent(site, { size: 'small-1x' });
      expect(await agent.refusal('setEnvironmentSize', { body: { size: 'medium-1x' } })).toMatchObject({
        code: 'SIZE_TOO_LARGE',
      });
      await site.call('createSize', { body: { name: 'usual', cpuMillis: 500, memoryMib: 500, default: true } });
      await site.call('updateSize', { name: 'small-2x', body: { offered: false } });
      const { error } = await agent.run([does('allocate', 700, { policy: 'default' })]);
      expect(error.message).toContain('No size is larger');
    });
  });
});

describe('with no cgroup', () => {
  const site = useSmallPool({ BERTHAGE_ENFORCEMENT: 'watchdog' });

  testNearlyFullPool(site);

  test('a worker that fills its scratch disk is stopped, and no other is', () => expectScratchLimit(site));

  test.each(['leak', 'childAllocates'])(
    'the watchdog kills a worker whose process tree passes its size (%s)',
    async (does) => {
      expect(site.controller.stdout).toMatch(/Limits: watchdog.*BERTHAGE_ENFORCEMENT/);
      const { agent } = await deployedAgent(site);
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
    const { agent, world } = await deployedAgent(site);
    const runId = await agent.submit([{ name: 'cut', gate: 'never', policy: 'default' }]);
    await agent.signal((await world.reached('cut'))[0]);
    const run = await agent.ended(runId);
    expect([endReasons(run)[0], run.error.code]).toEqual(['oom_suspected', 'WORKER_OOM_KILLED']);
    expect(run.error.message).toContain('probably for memory');
  });
});
