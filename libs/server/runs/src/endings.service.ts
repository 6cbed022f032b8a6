import { formatDuration } from '@berthage/contracts';
import { afterCommit, Database, HotPath, Jobs, type Queries, Settings, Wakeups } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import {
  type AbortedRun,
  cancelEnvironmentRuns,
  failLongHeldRuns,
  failOverdueRuns,
  failRunsPastOldCode,
} from './lifecycle/abort.store';
import { runError } from './run-error';
import { Alarms } from './waits/alarms';

/** Ends runs from outside their workflow. A worker that holds one keeps its attempt until it has let go. */
@Injectable()
export class Endings {
  constructor(
    private readonly database: Database,
    private readonly hotPath: HotPath,
    private readonly alarms: Alarms,
    private readonly wakeups: Wakeups,
    private readonly jobs: Jobs,
    private readonly settings: Settings,
  ) {}

  announce(tx: Queries, ended: readonly AbortedRun[]): void {
    afterCommit(tx, () => {
      for (const { id, workerId, ...family } of ended) {
        this.alarms.afterEnd(family);
        this.wakeups.wake(`run:${id}`);
        if (workerId !== null) this.wakeups.wake(`worker:${workerId}`);
      }
    });
  }

  /**
   * Cancels one batch of a deleted environment's runs. No sweep looks at waiting runs, so this asks for the reconcile
   * that cancels the next batch.
   */
  async cancelRunsOfDeleted(tx: Queries, environmentId: string): Promise<void> {
    const cancelled = await cancelEnvironmentRuns(tx, environmentId);
    this.announce(tx, cancelled);
    if (cancelled.length > 0) this.jobs.enqueueAfterCommit(tx, 'reconcile-environment', environmentId);
  }

  async endOverdueRuns(): Promise<void> {
    const db = this.database.queries;
    const { holdMs } = this.settings;
    const timedOut = runError('TIMED_OUT', 'The run did not end within its timeout.');
    this.announce(db, await failOverdueRuns(this.hotPath, timedOut));
    const expired = runError(
      'HOLD_EXPIRED',
      `Nobody said within ${formatDuration(holdMs)} what became of the held call.`,
    );
    this.announce(db, await failLongHeldRuns(this.hotPath, holdMs, expired));
  }

  async endRunsPastOldCode(tx: Queries, environmentId: string, artifactId: string): Promise<void> {
    const { oldCodeMs } = this.settings;
    const error = runError(
      'ARTIFACT_RETIRED',
      `The run had not ended ${formatDuration(oldCodeMs)} after its code was replaced.`,
    );
    this.announce(tx, await failRunsPastOldCode(tx, environmentId, artifactId, oldCodeMs, error));
  }
}
