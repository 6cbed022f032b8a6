import { scratchFull } from '../exit-report';
import type { Pool } from './cgroups/pool';
import { MIB } from './files';
import { measureFolders } from './scratch';
import type { WorkFolder } from './work-folder';
import type { WorkerProcess } from './worker-process';

const SCRATCH_EVERY_MS = 1000;
/** Well within a lease, so that no stalled worker is taken for lost and its run charged. */
const STALLED_AFTER_MS = 1000;

type LiveWorkers = readonly [id: string, worker: WorkerProcess][];

/** Stops a worker that harms its neighbours where the kernel would not: by stalling the pool, or by filling the disk. */
export class NeighbourGuard {
  private nextScratchCheckAt = 0;
  private flowedAt = Date.now();

  constructor(
    private readonly pool: Pool | undefined,
    private readonly folder: WorkFolder,
    private readonly scratchMib: number,
  ) {}

  check(live: LiveWorkers): void {
    this.relieveStall(live);
    if (Date.now() >= this.nextScratchCheckAt) void this.checkScratch(live);
  }

  private relieveStall(live: LiveWorkers): void {
    if (!this.pool?.isStalling()) this.flowedAt = Date.now();
    if (Date.now() - this.flowedAt < STALLED_AFTER_MS) return;
    this.flowedAt = Date.now();
    const [largest] = live.toSorted(([, a], [, b]) => b.workingSetBytes - a.workingSetBytes);
    largest?.[1].interrupt({ verdict: 'host_pressure', evidence: 'it was the largest worker in a pool that was full' });
  }

  /** Counting takes at most a fifth of the time, however many files there are. */
  private async checkScratch(live: LiveWorkers): Promise<void> {
    const { folder, scratchMib } = this;
    const began = Date.now();
    this.nextScratchCheckAt = Infinity;
    const bytes = await measureFolders(live.map(([id]) => folder.scratchFolder(id))).catch(() => undefined);
    for (const [id, worker] of live)
      if ((bytes?.get(folder.scratchFolder(id)) ?? 0) > scratchMib * MIB) worker.interrupt(scratchFull(scratchMib));
    this.nextScratchCheckAt = Date.now() + Math.max(SCRATCH_EVERY_MS, 4 * (Date.now() - began));
  }
}
