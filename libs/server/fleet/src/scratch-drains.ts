import { Database, Jobs, Log, Wakeups } from '@berthage/platform';
import { loadAttemptsGiven } from '@berthage/runs';
import { findWorker, markDraining } from '@berthage/workers';
import { Injectable } from '@nestjs/common';

/** Replaces a worker whose scratch disk is filling up. Its files are left alone, since they may be in use as a cache. */
@Injectable()
export class ScratchDrains {
  constructor(
    private readonly database: Database,
    private readonly jobs: Jobs,
    private readonly wakeups: Wakeups,
    private readonly log: Log,
  ) {}

  /** False if the files are those of its start-up or its only run, which would write them again on a new worker. */
  async drainIfItHelps(workerId: string, isFull: boolean): Promise<boolean> {
    const db = this.database.queries;
    const attempts = await loadAttemptsGiven(db, workerId);
    if (!attempts?.hadSeveral && !(isFull && attempts?.lastHasEnded)) return false;

    const worker = await findWorker(db, { id: workerId });
    if (worker?.status === 'ready') {
      const { environmentId } = worker;
      await markDraining(db, workerId, null);
      this.wakeups.wake(`worker:${workerId}`);
      this.jobs.enqueue('reconcile-environment', environmentId);
      this.log.info('Replacing a worker whose scratch disk is filling up', { workerId, environmentId });
    }
    return true;
  }
}
