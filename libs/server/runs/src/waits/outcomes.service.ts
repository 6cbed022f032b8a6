import type { WaitOutcome } from '@berthage/contracts';
import { afterCommit, Database, Problem, type Queries, type WaitLimit, Wakeups } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { parseAttemptToken } from '../execution/attempt-token';
import { holdsAttempt } from '../execution/journal.store';
import { scheduleRuns } from '../lifecycle/wake.store';
import { Arrivals } from '../submission/arrivals';
import { Alarms } from './alarms';
import { loadWaits, readOutcomes, storeOutcomes } from './outcomes.store';
import { planOutcomes } from './plan-outcomes';

/** Decides how waits end, whether or not their run is on a worker, and hands the outcomes to the worker if it is. */
@Injectable()
export class Outcomes {
  constructor(
    private readonly database: Database,
    private readonly alarms: Alarms,
    private readonly wakeups: Wakeups,
    private readonly arrivals: Arrivals,
  ) {}

  /**
   * Brings locked runs up to date with their deadlines, signals and children. It goes by what is stored, not by what has
   * just happened, so it is safe to call at any time, and a run that leaves its worker cannot miss anything.
   * Resolves with the number of waits that ended.
   */
  async decide(tx: Queries, runIds: readonly string[]): Promise<number> {
    const runs = runIds.length === 0 ? [] : await loadWaits(tx, runIds);
    if (runs.length === 0) return 0;
    const planned = runs.map((run) => ({ run, plan: planOutcomes(run) }));
    const outcomes = planned.flatMap(({ plan }) => plan.outcomes);
    await storeOutcomes(tx, outcomes);
    const scheduled = await scheduleRuns(
      tx,
      planned.map(({ plan: { outcomes: _, ...schedule } }) => schedule),
    );

    afterCommit(tx, () => {
      for (const { wakeInMs } of scheduled) this.alarms.deadlines.ringIn(wakeInMs);
      if (scheduled.some(({ isLimited }) => isLimited)) this.alarms.limits.ringIn(0);
      for (const { run, plan } of planned) {
        this.wakeups.wake(`progress:${run.id}`);
        if (run.status === 'running' && plan.outcomes.length > 0) this.wakeups.wake(`outcomes:${run.id}`);
        // A claim skips a queued run while it is locked, as this one is, so workers have to be told to look again.
        if (plan.isReady || run.status === 'queued') this.arrivals.announce(run.environmentId);
      }
    });
    return outcomes.length;
  }

  async awaitNext(workerId: string, token: string, after: number, waitLimit: WaitLimit): Promise<WaitOutcome[]> {
    const db = this.database.queries;
    const attempt = parseAttemptToken(token);
    const found = await this.wakeups.waitFor(`outcomes:${attempt.runId}`, waitLimit, async () => {
      if (!(await holdsAttempt(db, workerId, attempt)))
        throw new Problem('STALE_ATTEMPT', `This worker does not hold the attempt ${token}.`);
      const outcomes = await readOutcomes(db, attempt.runId, after);
      return outcomes.length > 0 ? outcomes : undefined;
    });
    return found ?? [];
  }
}
