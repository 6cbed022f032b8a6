// Samples the cgroups of workers that may grow. It has a thread of its own, since a busy event loop would look too late.
import { setPriority } from 'node:os';
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import type { CgroupPaths } from '../cgroups/locate';
import { pidsIn, workingSetIn } from '../cgroups/worker-cgroup';
import { MIB } from '../files';
import { Freezer } from './freezer';
import type { FromGuard, GuardSetup, ToGuard } from './guard-messages';
import { LimitWatch } from './limit-watch';

/** A worker is sampled before it could reach its limit at this speed, which is about four times that of one thread. */
const FASTEST_BYTES_PER_MS = 8 * MIB;
const MIN_WAIT_MS = 2;

const port = parentPort as MessagePort;
const post = (message: FromGuard): void => port.postMessage(message);
const freezer = new Freezer((workerData as GuardSetup).maxFreezeMs);
const watched = new Map<string, { cgroup: CgroupPaths; watch: LimitWatch; dueAt: number }>();
const answers = new Map<string, () => void>();
let timer: NodeJS.Timeout | undefined;

try {
  // On Linux this applies to the calling thread alone, which then need not wait its turn behind busy workers.
  setPriority(-10);
} catch {
  // Only root may do that.
}

function sampleDueWorkers(): void {
  clearTimeout(timer);
  const now = performance.now();
  let nextAt = Infinity;
  for (const worker of watched.values()) {
    const { cgroup, watch } = worker;
    if (worker.dueAt < now + MIN_WAIT_MS) {
      const usedBytes = workingSetIn(cgroup);
      watch.observe(usedBytes);
      worker.dueAt = now + Math.max(MIN_WAIT_MS, (watch.limitBytes - usedBytes) / FASTEST_BYTES_PER_MS);
    }
    nextAt = Math.min(nextAt, worker.dueAt);
  }
  if (nextAt !== Infinity) timer = setTimeout(sampleDueWorkers, nextAt - now);
}

function startWatch(workerId: string, cgroup: CgroupPaths, limitBytes: number): LimitWatch {
  return new LimitWatch({ cgroup, pids: () => pidsIn(cgroup) }, freezer, limitBytes, () => {
    post({ kind: 'ask', workerId });
    return new Promise((resolve) => answers.set(workerId, resolve));
  });
}

port.on('message', (message: ToGuard) => {
  const { workerId } = message;
  if (message.kind === 'answer') {
    answers.get(workerId)?.();
    answers.delete(workerId);
    return;
  }

  const { cgroup, limitBytes } = message;
  if (limitBytes === null) {
    watched.get(workerId)?.watch.thaw();
    watched.delete(workerId);
  } else {
    const watch = watched.get(workerId)?.watch ?? startWatch(workerId, cgroup, limitBytes);
    watch.limitBytes = limitBytes;
    watched.set(workerId, { cgroup, watch, dueAt: 0 });
    sampleDueWorkers();
  }
  post({ kind: 'done' });
});
