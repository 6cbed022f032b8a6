import type { Pool } from './cgroups/pool';
import type { WorkerProcess } from './worker-process';

/** Well within a lease, so that no stalled worker is taken for lost and its run charged. */
const STALLED_AFTER_MS = 1000;

/** Stops a worker that harms its neighbours where the kernel would not, by stalling the pool. */
export class NeighbourGuard {
  private stalledSince: number | undefined;

  constructor(private readonly pool: Pool | undefined) {}

  check(live: readonly [id: string, worker: WorkerProcess][]): void {
    this.stalledSince = live.length > 0 && this.pool?.isStalling() ? (this.stalledSince ?? Date.now()) : undefined;
    if (this.stalledSince === undefined || Date.now() - this.stalledSince < STALLED_AFTER_MS) return;
    this.stalledSince = undefined;
    const [largest] = live.toSorted(([, a], [, b]) => b.workingSetBytes - a.workingSetBytes);
    largest?.[1].interrupt({ verdict: 'host_pressure', evidence: 'it was the largest worker in a pool that was full' });
  }
}
