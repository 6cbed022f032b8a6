import { afterCommit, Jobs, type Queries, Wakeups } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { insertRuns, type NewRunRow } from '../lifecycle/submit.store';
import { Alarms } from '../waits/alarms';

const SCALE_CHECK_EVERY_MS = 200;

/** Tells workers, the controller and the waker of runs that are new, or back in the queue. */
@Injectable()
export class Arrivals {
  /** By environment: whether more runs have been queued since its last reconcile was asked for. */
  private readonly recentlyScaled = new LRUCache<string, boolean>({ max: 10_000 });

  constructor(
    private readonly alarms: Alarms,
    private readonly wakeups: Wakeups,
    private readonly jobs: Jobs,
  ) {}

  /** Adds runs of one environment, and tells of them once the transaction has committed. */
  async insert(tx: Queries, rows: readonly NewRunRow[]): Promise<void> {
    const [first] = rows;
    if (first === undefined) return;
    const inserted = await insertRuns(tx, rows);
    afterCommit(tx, () => {
      for (const run of inserted) this.alarms.afterInsert(run);
      this.announce(first.environmentId);
    });
  }

  /** Call after the commit. The environment may have scaled to zero, or have no worker on these runs' code. */
  announce(environmentId: string): void {
    this.wakeups.wake(`queue:${environmentId}`);
    this.checkScale(environmentId);
  }

  /** Asks for a reconcile. The first run of a burst does so at once, and all the others share one a moment later. */
  checkScale(environmentId: string): void {
    const isInBurst = this.recentlyScaled.has(environmentId);
    this.recentlyScaled.set(environmentId, isInBurst);
    if (isInBurst) return;
    this.jobs.enqueue('reconcile-environment', environmentId);
    setTimeout(() => {
      const hadMore = this.recentlyScaled.get(environmentId);
      this.recentlyScaled.delete(environmentId);
      if (hadMore) this.checkScale(environmentId);
    }, SCALE_CHECK_EVERY_MS).unref();
  }
}
