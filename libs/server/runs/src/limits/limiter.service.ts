import { afterCommit, Database, HotPath, Log, type Queries } from '@berthage/platform';
import { type BeforeApplicationShutdown, Injectable } from '@nestjs/common';
import { admitRuns, type LimitedWorkflow, lineUpAgain } from '../lifecycle/limit.store';
import { Arrivals } from '../submission/arrivals';
import { Alarms } from '../waits/alarms';
import { copyLimitsFromCode, workflowsToCheck } from './limits.store';

/** Gives the places under a workflow's concurrency limits to its `limited` runs. */
@Injectable()
export class Limiter implements BeforeApplicationShutdown {
  private readonly underWay = new Map<string, Promise<void>>();

  constructor(
    private readonly database: Database,
    private readonly hotPath: HotPath,
    private readonly alarms: Alarms,
    private readonly arrivals: Arrivals,
    private readonly log: Log,
  ) {}

  /** Begins a pass for each workflow that has a note, and waits for none, so that a slow one holds up no other. */
  async admitWhereNoted(): Promise<void> {
    for (const target of await workflowsToCheck(this.hotPath)) {
      const key = `${target.environmentId} ${target.workflow}`;
      if (this.underWay.has(key)) continue;
      const pass = this.admit(target)
        .catch((error: unknown) => this.log.failure('Admitting runs failed', error, { ...target }))
        .finally(() => this.underWay.delete(key));
      this.underWay.set(key, pass);
    }
  }

  /** Call when a worker has described its code, and when a rollout has ended. */
  async applyLimitsOfCode(tx: Queries, environmentId: string): Promise<void> {
    for (const workflow of await copyLimitsFromCode(tx, environmentId)) {
      await lineUpAgain(tx, { environmentId, workflow });
      afterCommit(tx, () => this.alarms.limits.ringIn(0));
    }
  }

  async beforeApplicationShutdown(): Promise<void> {
    await Promise.all(this.underWay.values());
  }

  private async admit(target: LimitedWorkflow): Promise<void> {
    const admitted = await this.database.transaction((tx) => admitRuns(tx, target), { owner: target.environmentId });
    if (admitted > 0) this.arrivals.announce(target.environmentId);
    // More notes may have come during this pass.
    this.alarms.limits.ringIn(0);
  }
}
