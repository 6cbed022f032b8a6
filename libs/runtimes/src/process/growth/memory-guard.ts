import { Worker } from 'node:worker_threads';
import type { MemoryListener } from '../../runtime';
import type { CgroupPaths } from '../cgroups/locate';
import { MIB } from '../files';
import type { WorkerProcess } from '../worker-process';
import { Freezer } from './freezer';
import type { FromGuard, GuardSetup, ToGuard } from './guard-messages';
import { LimitWatch } from './limit-watch';

/** Watches the workers that may grow. Its thread and its shell start with the first such worker. */
export class MemoryGuard {
  private thread: Worker | undefined;
  private freezer: Freezer | undefined;
  private readonly awaitingThread: (() => void)[] = [];

  constructor(
    private readonly listener: MemoryListener,
    private readonly maxFreezeMs: number,
  ) {}

  /** Resolves once the worker is watched by this limit. Null ends the watch, and thaws the worker. */
  async watch(workerId: string, worker: WorkerProcess, limitMib: number | null): Promise<void> {
    const { cgroup } = worker.facts;
    const limitBytes = limitMib === null ? null : limitMib * MIB;
    if (cgroup) return this.watchOnThread(workerId, cgroup, limitBytes);

    // The watchdog both measures and kills on this thread, so it can never kill a worker that the watch has not seen.
    if (limitBytes === null) {
      worker.limitWatch?.thaw();
      worker.limitWatch = undefined;
      return;
    }
    const processes = { cgroup, pids: () => worker.enclosure.pids() };
    this.freezer ??= new Freezer(this.maxFreezeMs);
    worker.limitWatch ??= new LimitWatch(processes, this.freezer, limitBytes, () => this.listener(workerId));
    worker.limitWatch.limitBytes = limitBytes;
  }

  async close(): Promise<void> {
    this.freezer?.close();
    await this.thread?.terminate();
  }

  private watchOnThread(workerId: string, cgroup: CgroupPaths, limitBytes: number | null): Promise<void> {
    this.post({ kind: 'watch', workerId, cgroup, limitBytes });
    return new Promise((resolve) => this.awaitingThread.push(resolve));
  }

  private post(message: ToGuard): void {
    const workerData: GuardSetup = { maxFreezeMs: this.maxFreezeMs };
    // The path is that of the built file, which lies beside the server's own.
    this.thread ??= new Worker(new URL('./memory-guard.js', import.meta.url), { workerData }).on(
      'message',
      (message: FromGuard) => this.receive(message),
    );
    this.thread.postMessage(message);
  }

  private receive(message: FromGuard): void {
    if (message.kind === 'done') return this.awaitingThread.shift()?.();
    const { workerId } = message;
    void this.listener(workerId).then(() => this.post({ kind: 'answer', workerId }));
  }
}
