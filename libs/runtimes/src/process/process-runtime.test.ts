import { spawn } from 'node:child_process';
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

test('removing a worker that does not end gives up with the reason, and works once it has ended', async () => {
  const dataDir = mkdtempSync(join(tmpdir(), 'berthage-runtime-'));
  const options = { dataDir, enforcement: 'watchdog', sandbox: 'none', firstWorkerUid: 2_000_000 };
  // The runtime waits for a supervisor and never kills it, so this one stands in for a process that ignores SIGKILL.
  const supervisor = spawn('sleep', ['600'], { detached: true });
  const folder = new WorkFolder(dataDir, Confinement.detect(options.firstWorkerUid, false), options.firstWorkerUid);
  mkdirSync(folder.workerFolder('wrk_stuck'));
  saveJson(join(folder.workerFolder('wrk_stuck'), 'facts.json'), {
    ...NEVER_LAUNCHED,
    supervisor: findProcess(supervisor.pid),
  });
  const runtime = new ProcessRuntime(options);
  onTestFinished(async () => {
    supervisor.kill('SIGKILL');
    await runtime.close({ removeWorkers: true });
    rmSync(dataDir, { recursive: true });
  });

  await expect(runtime.remove('wrk_stuck', 20)).rejects.toThrow(
    'The worker wrk_stuck was not removed within 0.02 s, because it has outlived SIGKILL.',
  );
  expect(runtime.list()).toEqual(['wrk_stuck']);
  supervisor.kill('SIGKILL');
  await runtime.remove('wrk_stuck');
  expect(runtime.list()).toEqual([]);
});
