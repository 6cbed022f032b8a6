import { formatDuration } from '@berthage/contracts';
import { afterCommit, Database, HotPath, type Queries, Settings, Wakeups } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { type AbortedRun, failLongHeldRuns, failOverdueRuns, failRunsPastOldCode } from './lifecycle/abort.store';
import { runError } from './run-error';

/** Ends runs from outside their workflow. A worker that holds one keeps its attempt until it has let go. */
@Injectable()
export class Endings {
  constructor(
    private readonly database: Database,
    private readonly hotPath: HotPath,
    private readonly wakeups: Wakeups,
    private readonly settings: Settings,
  ) {}

  announce(tx: Queries, ended: readonly AbortedRun[]): void {
    afterCommit(tx, () => {
      for (const { id, workerId } of ended) {
        this.wakeups.wake(`run:${id}`);
        if (workerId !== null) this.wakeups.wake(`worker:${workerId}`);
      }
    });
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
