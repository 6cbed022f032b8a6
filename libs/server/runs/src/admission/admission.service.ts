import { Database, HotPath, Jobs, Wakeups } from '@berthage/platform';
import { markPassingOver } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { CLAIM_CHOSEN, type ClaimOutcome, type ClaimParameters } from '../lifecycle/claim.store';
import { setRunsApart } from '../placement.store';
import { VIEW_CLAIM } from './claim-view.store';
import { planClaim } from './plan-claim';
import { weighClaim } from './weigh-claim';

/**
 * Claims runs for a worker whose memory may not hold as many as its concurrency allows. It reads the queue, lets
 * `planClaim` choose, and takes the chosen runs.
 */
@Injectable()
export class Admission {
  constructor(
    private readonly database: Database,
    private readonly hotPath: HotPath,
    private readonly wakeups: Wakeups,
    private readonly jobs: Jobs,
  ) {}

  /** Undefined if the worker does not take runs by memory. */
  async claim(parameters: ClaimParameters & { freshLane: string | null }): Promise<ClaimOutcome | undefined> {
    const { workerId, environmentId } = parameters;
    const [view] = await this.hotPath.run(VIEW_CLAIM, parameters);
    if (!view?.sizeMib) return undefined;
    const { status, given, room, sizeMib } = view;
    const nothing = { status, given, room, attempts: [], found: 0 };
    if (room === 0) return nothing;

    const { take, setApart, isPassingOver } = planClaim(weighClaim({ ...view, sizeMib }));
    const [row = nothing] =
      take.length > 0 ? await this.hotPath.run(CLAIM_CHOSEN, { ...parameters, runIds: take }) : [];

    const db = this.database.queries;
    const hasChanged = isPassingOver !== (view.passingOverSince !== null);
    if (hasChanged) await markPassingOver(db, workerId, isPassingOver);
    if (setApart.length > 0) await setRunsApart(db, setApart);
    const needsWorkers = (hasChanged && isPassingOver) || setApart.length > 0;
    if (needsWorkers) this.jobs.enqueue('reconcile-environment', environmentId);

    // The view may be out of date: a run that ended before the mark was set woke nobody, and another worker may have
    // been first to the chosen runs.
    const isOutdated = needsWorkers || row.attempts.length < take.length;
    if (isOutdated) this.wakeups.wake(`queue:${environmentId}`);
    return { ...row, leftRuns: isPassingOver || isOutdated };
  }
}
