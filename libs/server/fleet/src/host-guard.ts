import { saveRuntimeLimit } from '@berthage/catalogue';
import { Database, Jobs, Log } from '@berthage/platform';
import type { Runtime } from '@berthage/runtimes';
import { findLiveWorkersOnRuntime } from '@berthage/workers';
import { Inject, Injectable } from '@nestjs/common';
import { RUNTIME } from './runtime.token';

const NEAR_LIMIT_SHARE = 0.9;
const NAME_LARGEST_EVERY_MS = 10 * 60_000;

/** Watches the memory that all the workers of one host share. */
@Injectable()
export class HostGuard {
  private savedMaxMib: number | null | undefined;
  private namedLargestAt = -Infinity;

  constructor(
    @Inject(RUNTIME) private readonly runtime: Runtime,
    private readonly database: Database,
    private readonly jobs: Jobs,
    private readonly log: Log,
  ) {}

  isLow(): boolean {
    const memory = this.runtime.sharedMemory();
    if (memory === undefined || memory.usedMib < NEAR_LIMIT_SHARE * memory.limitMib) return false;
    if (Date.now() - this.namedLargestAt >= NAME_LARGEST_EVERY_MS) {
      this.namedLargestAt = Date.now();
      const { usedMib, limitMib, workers } = memory;
      const largest = workers.toSorted((a, b) => b.memoryMib - a.memoryMib).slice(0, 3);
      this.log.warn('The host is short of memory, so no worker starts', { usedMib, limitMib, largest });
    }
    return true;
  }

  /** Publishes a changed limit, and under pressure has each environment look for workers to park. */
  async check(): Promise<void> {
    const db = this.database.queries;
    const isLow = this.isLow();
    const maxMib = this.runtime.maxWorkerMemoryMib;
    if (maxMib !== this.savedMaxMib) await saveRuntimeLimit(db, maxMib);
    this.savedMaxMib = maxMib;
    if (!isLow) return;
    const live = await findLiveWorkersOnRuntime(db, this.runtime.id);
    for (const id of new Set(live.map(({ environmentId }) => environmentId)))
      this.jobs.enqueue('reconcile-environment', id);
  }
}
