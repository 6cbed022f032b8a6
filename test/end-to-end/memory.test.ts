import { describe, expect, test } from 'vitest';
import { version } from '../support/agent';
import { charges, deployedAgent, endReasons, host, newAgent, useInstallation } from '../support/fixtures';
import { does } from '../support/moves';
import { times, until } from '../support/wait';

const site = useInstallation();

describe('the verdict', () => {
  test('is oom all 30 times that a worker passes its ceiling while it loads', async () => {
    const { agent } = await newAgent(site, { minReplicas: 3, maxReplicas: 3 });
    const artifactId = await agent.upload(
      version({ atStartUp: '() => new Promise(() => setTimeout(() => {}, 9000, Buffer.alloc(512 << 20, 1)))' }),
    );
    let exited = [];
    while (exited.length < 30) {
      const { error } = await agent.rollout((await agent.call('deploy', { body: { artifactId } })).id);
      expect(error.code).toBe('STARTUP_OOM');
      await agent.settlesAt(0);
      // A replacement that was still loading when the rollout failed is stopped, and was never killed.
      exited = (await agent.workers('exited')).filter(({ exit }) => exit.verdict !== 'planned');
    }
    expect(new Set(exited.map(({ exit }) => exit.verdict))).toEqual(new Set(['oom']));
  });

  test('is oom when the heap limit aborts the worker', async () => {
    const { agent } = await deployedAgent(site);
    const run = await agent.run([does('fillHeap')]);
    expect(endReasons(run)).toEqual(['oom', 'oom', 'oom']);
    expect(run.attempts.map(({ peakMemoryMib }) => peakMemoryMib >= 256)).toEqual([true, true, true]);
  });

  test('is oom when the victim is a child, and not an error of the tool', async () => {
    const { agent } = await deployedAgent(site);
    expect((await agent.run([does('childAllocates', 400)])).error.code).toBe('WORKER_OOM_KILLED');
  });

  test.each([['abort'], ['feignHeapAbort'], ...(host.hasCgroups ? [['exit', 137]] : [])])(
    'is crashed for %s, and the fifth death fails the run',
    async (behaviour, amount) => {
      const { agent } = await deployedAgent(site);
      const run = await agent.run([does(behaviour, amount)]);
      expect(endReasons(run)).toEqual(times(5, () => 'crashed'));
      expect(run.error).toMatchObject({
        code: 'WORKER_TERMINATED',
        message: expect.stringContaining(`5 times in ${behaviour}`),
      });
      expect(run.error.message).not.toContain('worker-size');
    },
  );
});

describe('what fits is not killed', () => {
  test('on micro, 60 MiB kept alive under 5 GiB of garbage', async () => {
    const { agent } = await deployedAgent(site);
    expect(endReasons(await agent.run([does('churn', 5)]))).toEqual(['finished']);
  });

  test.runIf(host.hasCgroups)('a 2 GiB file streamed twice is no part of the peak, and tmpfs is', async () => {
    const { agent } = await deployedAgent(site, { size: 'small-1x' });
    const streamed = await agent.run([does('streamFile', 2048)]);
    expect(streamed).toMatchObject({ output: [4096], attempts: [{ endReason: 'finished' }] });
    expect(streamed.attempts[0].peakMemoryMib).toBeLessThan(256);
    expect((await agent.run([does('fillTmpfs', 300)])).attempts[0].peakMemoryMib).toBeGreaterThan(300);
  });
});

test('a hog with the default policy runs once, and fails with the fix', async () => {
  const { agent, world } = await deployedAgent(site);
  const { error } = await agent.run([does('allocate', 400, { policy: 'default' })]);
  expect(error.code).toBe('WORKER_OOM_KILLED');
  expect(error.fixes[0].command).toBe('berthage worker-size set small-1x --env production');
  expect(world.effects).toHaveLength(1);
  expect((await agent.call('getIncident', { incidentId: error.incidentId })).unknownCalls).toMatchObject([
    { name: 'allocate', status: 'unknown_outcome' },
  ]);
});

test('a deployment is unhealthy after an oom, and the preview of a smaller size names the peaks that would not fit', async () => {
  const { agent, deployment } = await deployedAgent(site, { size: 'small-1x' });
  expect(deployment.healthy).toBe(true);
  await agent.run([does('allocate', 300)]);
  const { peaksAbove } = await agent.call('setEnvironmentSize', { body: { size: 'micro' }, query: { dryRun: true } });
  expect(peaksAbove).toMatchObject([{ environment: 'production', workflow: 'script', runs: 1 }]);

  await agent.run([does('allocate', 700, { policy: 'default' })]);
  await agent.settlesAt(1);
  expect(await agent.call('getDeployment', { deploymentId: deployment.id })).toMatchObject({
    status: 'active',
    healthy: false,
  });
});

describe('a worker above 80% of its memory', () => {
  const crowd = async (agent, gate) => {
    const runId = await agent.submit([does('leak', 400), { name: 'stay', gate }]);
    const [worker] = await until(
      () => agent.workers(),
      ([first]) => first?.workingSetMib > 410,
    );
    return { runId, worker };
  };

  test('claims nothing, and is replaced if it stays there when idle', async () => {
    const { agent, world } = await deployedAgent(site, { size: 'small-1x' });
    const { runId, worker } = await crowd(agent, 'leave');
    const later = await agent.submit([{ name: 'later' }]);
    world.open('leave');

    expect(endReasons(await agent.ended(runId))).toEqual(['finished']);
    expect((await agent.ended(later)).attempts.map(({ workerId }) => workerId)).not.toContain(worker.id);
    expect((await agent.workers('exited'))[0]).toMatchObject({ id: worker.id, exit: { verdict: 'planned' } });
  });
});

describe.runIf(host.hasCgroups)('in a pool of 1 GiB', () => {
  const pooled = useInstallation({ env: { BERTHAGE_POOL_MEMORY_MIB: '1024' } });

  test('two workers of 600 MiB are host pressure, and their runs go on uncharged', async () => {
    expect(pooled.controller.stdout).toContain('hard limit 1073741824 bytes');
    const first = await deployedAgent(pooled, { size: 'small-2x' });
    const second = await deployedAgent(pooled, { size: 'small-2x' });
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
    const { agent } = await deployedAgent(pooled, { size: 'small-1x' });
    expect(await agent.refusal('setEnvironmentSize', { body: { size: 'medium-1x' } })).toMatchObject({
      code: 'SIZE_TOO_LARGE',
    });
    await pooled.call('createSize', { body: { name: 'usual', cpuMillis: 500, memoryMib: 500, default: true } });
    await pooled.call('updateSize', { name: 'small-2x', body: { offered: false } });
    const { error } = await agent.run([does('allocate', 700, { policy: 'default' })]);
    expect(error.message).toContain('No size is larger');
  });
});
