import type { Claim, ClaimedAttempt, ClaimRequest } from '@berthage/contracts';
import { HotPath, isUniqueViolation, type Patience, Wakeups } from '@berthage/platform';
import { ANYWHERE, laneOf, type WorkerRecord } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { CLAIM, CLAIM_AGAIN } from './claim.store';

@Injectable()
export class Claims {
  constructor(
    private readonly hotPath: HotPath,
    private readonly wakeups: Wakeups,
  ) {}

  /** `received` counts the attempts that reached the worker. If more were given, a reply was lost, and they are given again. */
  async claim(worker: WorkerRecord, { slots, received }: ClaimRequest, patience: Patience): Promise<Claim> {
    const placement = worker.placement ?? ANYWHERE;
    const begunLane = laneOf({ ...placement, artifactId: worker.artifactId });
    const freshLane = laneOf(placement) === begunLane ? null : laneOf(placement);

    const look = async (): Promise<Claim | undefined> => {
      const [row] = await this.hotPath.run<{ status: string; given: number; attempts: ClaimedAttempt[] }>(CLAIM, [
        worker.id,
        received,
        slots,
        worker.environmentId,
        begunLane,
        freshLane,
      ]);
      if (row === undefined) return undefined;
      if (row.attempts.length > 0)
        return { received: received + row.attempts.length, attempts: row.attempts, drain: false };
      if (row.given === received) return row.status === 'ready' ? undefined : { received, attempts: [], drain: true };
      const again = await this.hotPath.run<{ json: ClaimedAttempt }>(CLAIM_AGAIN, [worker.id, received, row.given]);
      return { received: row.given, attempts: again.map(({ json }) => json), drain: false };
    };
    // Two copies of one request race for the same ordinals. The loser's next look finds the winner's attempts.
    const lookAfterTwin = (error: unknown): Promise<Claim | undefined> => {
      if (!isUniqueViolation(error)) throw error;
      return look();
    };
    const claim = await this.wakeups.waitFor(`queue:${worker.environmentId}`, patience, () =>
      look().catch(lookAfterTwin),
    );
    return claim ?? { received, attempts: [], drain: false };
  }
}
