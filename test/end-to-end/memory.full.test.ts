import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ProcessRuntime } from '@berthage/runtimes';
import { create } from 'tar';
import { describe, expect, test } from 'vitest';
import { judgeExit } from '../../libs/server/recovery/src/judge-exit';
import { onTestFinished } from '../support/current-test';
import { deployedAgent, endReasons, host, useSharedInstallation } from '../support/fixtures';
import { does } from '../support/moves';
import { times, until } from '../support/wait';

const site = useSharedInstallation();

describe('the verdict', () => {
  test('is oom all 30 times that a worker passes its ceiling while it loads', async () => {
    const dataDir = mkdtempSync(join(tmpdir(), 'berthage-test-'));
    const limits = {
      enforcement: 'auto',
      sandbox: 'auto',
      firstWorkerUid: 2_000_000,
      maxWorkerProcesses: 64,
      scratchMib: 16,
    };
    const runtime = new ProcessRuntime({ dataDir, ...limits });
    onTestFinished(() => runtime.close({ removeWorkers: true }).finally(() => rmSync(dataDir, { recursive: true })));
    const code = { id: 'art_hog', projectId: 'prj_hog' };
    await runtime.prepare({ ...code, read: () => create({ cwd: 'test/support/agent', gzip: true }, ['version.js']) });

    const size = { cpuMillis: 250, memoryMib: 96, memoryRequestMib: 96 };
    const command = 'node -e "setTimeout(() => {}, 9000, Buffer.alloc(192 << 20, 1))"';
    const verdicts = [];
    for (const id of times(30, (at) => `wrk_${at}`)) {
      await runtime.start({ id, projectId: code.projectId, artifactId: code.id, command, size, env: {} });
      const exit = await until(() => runtime.exitOf(id));
      verdicts.push(judgeExit(exit, { memoryMib: size.memoryMib, stopRequested: false, draining: false }).verdict);
    }
    expect(verdicts).toEqual(times(30, () => 'oom'));
  });

  test('is oom when the heap limit aborts the worker, and usage counts one run and three kills', async () => {
    const { agent } = await deployedAgent(site);
    const run = await agent.run([does('fillHeap')]);
    expect(endReasons(run)).toEqual(['oom', 'oom', 'oom']);
    expect(run.attempts.map(({ peakMemoryMib }) => peakMemoryMib >= 256)).toEqual([true, true, true]);
    const usage = await agent.call('getUsage');
    expect(usage).toMatchObject({ activity: { runs: 1, attempts: 3, killedAttempts: 3 }, workers: { kills: 3 } });
    expect(usage.peaks.histogram.at(-1)).toMatchObject({ runs: 1, killedRuns: 1 });
  });

  test('is oom when the victim is a child, and not an error of the tool', async () => {
    const { agent } = await deployedAgent(site);
    expect((await agent.run([does('childAllocates', 400, { policy: 'default' })])).error.code).toBe(
      'WORKER_OOM_KILLED',
    );
  });

  test('is crashed for an abort, a feigned heap abort and exit code 137, and the fifth death fails the run', async () => {
    const { agent } = await deployedAgent(site);
    // With no cgroup, 137 cannot be told from a kill for memory.
    const run = await agent.run([does('dieInTurn', ['abort', 'feignHeapAbort', ...(host.hasCgroups ? ['exit'] : [])])]);
    expect(endReasons(run)).toEqual(times(5, () => 'crashed'));
    expect(run.error).toMatchObject({
      code: 'WORKER_TERMINATED',
      message: expect.stringContaining('5 times in dieInTurn'),
    });
    expect(run.error.message).not.toContain('worker-size');
  });
});

describe('what fits is not killed', () => {
  test('on micro, 60 MiB kept alive under 1 GiB of garbage', async () => {
    const { agent } = await deployedAgent(site);
    expect(endReasons(await agent.run([does('churn', 1)]))).toEqual(['finished']);
  });

  test.runIf(host.hasCgroups)(
    'a 1 GiB file streamed twice is no part of the peak or the advice, and tmpfs is',
    async () => {
      const { agent } = await deployedAgent(site, { size: 'small-1x' });
      const streamed = await agent.run([does('streamFile', 1024)]);
      expect(streamed).toMatchObject({ output: [2048], attempts: [{ endReason: 'finished' }] });
      expect(streamed.attempts[0].peakMemoryMib).toBeLessThan(256);
      expect(await agent.call('getAdvice')).toMatchObject({ findings: ['not_enough_data'], fixes: [] });
      expect((await agent.run([does('fillTmpfs', 300)])).attempts[0].peakMemoryMib).toBeGreaterThan(300);
    },
  );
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
