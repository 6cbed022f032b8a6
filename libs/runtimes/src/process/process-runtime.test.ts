import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Confinement } from './confinement';
import { saveJson } from './files';
import { ProcessRuntime } from './process-runtime';
import { findProcess } from './process-table';
import { WorkFolder } from './work-folder';
import { NEVER_LAUNCHED } from './worker-process';

/** A runtime that has adopted one worker, whose supervisor only sleeps. */
function runtimeWith(workerId, facts) {
  const dataDir = mkdtempSync(join(tmpdir(), 'berthage-runtime-'));
  const options = { dataDir, enforcement: 'watchdog', sandbox: 'none', firstWorkerUid: 2_000_000 };
  const supervisor = spawn('sleep', ['600'], { detached: true });
  const folder = new WorkFolder(dataDir, Confinement.detect(options.firstWorkerUid, false), options.firstWorkerUid);
  mkdirSync(folder.workerFolder(workerId));
  saveJson(join(folder.workerFolder(workerId), 'facts.json'), {
    ...NEVER_LAUNCHED,
    ...facts,
    supervisor: findProcess(supervisor.pid),
  });
  const runtime = new ProcessRuntime(options);
  onTestFinished(async () => {
    supervisor.kill('SIGKILL');
    await runtime.close({ removeWorkers: true });
    rmSync(dataDir, { recursive: true });
  });
  return { runtime, supervisor };
}

test('a grown worker that has just died is not shrunk', async () => {
  const { runtime, supervisor } = runtimeWith('wrk_grown', { memoryMib: 256, grownToMib: 512 });
  supervisor.kill('SIGKILL');
  await once(supervisor, 'exit');
  expect(await runtime.resize('wrk_grown', { memoryMib: 256 })).toMatchObject({ isApplied: false });
  expect(runtime.memoryOf('wrk_grown').limitMib).toBe(512);
});

test('removing a worker that does not end gives up with the reason, and works once it has ended', async () => {
  // The runtime waits for a supervisor and never kills it, so this one stands in for a process that ignores SIGKILL.
  const { runtime, supervisor } = runtimeWith('wrk_stuck');
  await expect(runtime.remove('wrk_stuck', 20)).rejects.toThrow(
    'The worker wrk_stuck was not removed within 0.02 s, because it has outlived SIGKILL.',
  );
  expect(runtime.list()).toEqual(['wrk_stuck']);
  supervisor.kill('SIGKILL');
  await runtime.remove('wrk_stuck');
  expect(runtime.list()).toEqual([]);
});
