import { describe, expect, test } from 'vitest';
import { charges, deployedAgent, endReasons, newAgent, useInstallation } from '../support/fixtures';
import { until } from '../support/wait';

describe.each(['auto', 'watchdog'])('with enforcement %s', (enforcement) => {
  const site = useInstallation({
    env: {
      BERTHAGE_ENFORCEMENT: enforcement,
      BERTHAGE_POOL_MEMORY_MIB: '2048',
      BERTHAGE_PARK_AFTER_MS: '500',
      BERTHAGE_SCRATCH_MIB: '16',
    },
  });

  test('a pool that is nearly full parks idle workers and holds new ones back, until it has room', async () => {
    const idle = await deployedAgent(site);
    const [sleeper] = await idle.agent.settlesAt(1);
    const hog = await deployedAgent(site, { size: 'medium-1x' });
    const hogRun = await hog.agent.submit([
      { name: 'grow', does: 'leak', amount: 1880 },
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

  test('a worker that fills its scratch disk is stopped, and no other is', async () => {
    const [{ agent }, { agent: neighbour }] = [await deployedAgent(site), await deployedAgent(site)];
    const write = (mib) => ({ name: 'write', does: 'shell', amount: `head -c ${mib}M /dev/zero > $HOME/file` });
    const [before] = await neighbour.settlesAt(1);
    await neighbour.run([write(12)]);
    await agent.submit([write(20), { name: 'wait', gate: 'never' }]);
    const [{ exit }] = await until(
      () => agent.workers('exited'),
      ({ length }) => length > 0,
    );
    expect(exit).toMatchObject({ verdict: 'crashed', evidence: 'it filled its scratch disk of 16 MiB' });
    expect(await neighbour.workers()).toMatchObject([{ id: before.id }]);
  });
});
