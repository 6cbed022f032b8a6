import { formatHeld, type MemoryReport } from '@berthage/contracts';
import { Database, Jobs, Log, Wakeups } from '@berthage/platform';
import { countAttemptsGiven } from '@berthage/runs';
import { markDrainingBecause, type WorkerRecord } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { detectLeak, isDueForReplacement } from './detect-leak';
import { saveLeak, withdrawLeak } from './leaks.store';

/** Notes the leak that a worker's reports show, and has the worker replaced before the leak kills it. */
@Injectable()
export class Leaks {
  constructor(
    private readonly database: Database,
    private readonly jobs: Jobs,
    private readonly wakeups: Wakeups,
    private readonly log: Log,
  ) {}

  async review(worker: WorkerRecord, report: MemoryReport): Promise<void> {
    const { id: workerId, environmentId, size, status } = worker;
    const db = this.database.queries;
    const mibPerRun = detectLeak(report.floors);
    if (mibPerRun === undefined) {
      if (report.floors.length > 3 && status === 'ready') await withdrawLeak(db, workerId);
      return;
    }
    // A worker that is replaced for a leak restarts with no back-off. If one that has done no work could report a leak,
    // it could restart in a tight loop.
    if ((await countAttemptsGiven(db, workerId)) < 2) return;
    await saveLeak(db, { workerId, mibPerRun, sites: report.leakSites });

    // A customer's worker is left running, since nobody may be there to restart it. The size that counts is the one
    // that the worker started with, because a leak would fill a grown one too.
    if (size === null || !isDueForReplacement(report, mibPerRun, size.memoryMib)) return;
    const reason = `it was replaced because of a memory leak of about ${formatHeld(mibPerRun)} per run`;
    if (!(await markDrainingBecause(db, workerId, reason))) return;
    this.wakeups.wake(`worker:${workerId}`);
    this.wakeups.wake(`queue:${environmentId}`);
    this.jobs.enqueue('reconcile-environment', environmentId);
    this.log.info('Replacing a worker that leaks memory', { workerId, environmentId, mibPerRun });
  }
}
