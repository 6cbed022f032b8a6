import type { Claim, ClaimedAttempt, ClaimRequest } from '@berthage/contracts';
import { HotPath, isUniqueViolation, type RequestShare, type WaitLimit, Wakeups } from '@berthage/platform';
import { ANYWHERE, laneOf, workerIsGone, type WorkerRecord } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { Admission } from '../admission/admission.service';
import {
  CLAIM,
  CLAIM_CUSTOMER_HOSTED,
  type ClaimOutcome,
  type ClaimParameters,
  MAX_INPUT_BYTES_PER_CLAIM,
  UNRECEIVED_ATTEMPTS,
} from '../lifecycle/claim.store';
import { EmptyQueueCache } from './empty-queue-cache';
import { readJournalPages } from './journal.store';
import { OpenClaim, WaitingClaims } from './waiting-claims';

/** A worker whose claim had to be weighed has its claims weighed for this long, without trying the quick way first. */
const KEEP_WEIGHING_MS = 2000;
/** This keeps them to about 2 MiB of an answer. The worker asks for the others. */
const MAX_JOURNALS_PER_CLAIM = 100;

@Injectable()
export class Claims {
  private readonly emptyQueues: EmptyQueueCache;
  private readonly weighing = new LRUCache<string, true>({ max: 10_000, ttl: KEEP_WEIGHING_MS });

  constructor(
    private readonly hotPath: HotPath,
    private readonly wakeups: Wakeups,
    private readonly admission: Admission,
    private readonly waitingClaims: WaitingClaims,
  ) {
    this.emptyQueues = new EmptyQueueCache(wakeups);
  }

  /** `received` counts the attempts that reached the worker. If more were given, a reply was lost, and they are given again. */
  async claim(
    worker: WorkerRecord,
    { slots, received }: ClaimRequest,
    waitLimit: WaitLimit,
    share: RequestShare,
  ): Promise<Claim> {
    const placement = worker.placement ?? ANYWHERE;
    const begunLane = laneOf({ ...placement, artifactId: worker.artifactId });
    const freshLane = laneOf(placement) === begunLane ? null : laneOf(placement);
    const { id: workerId, environmentId } = worker;
    const parameters = { workerId, environmentId, received, slots, begunLane, freshLane };
    const claimNow = async (): Promise<ClaimOutcome | undefined> =>
      worker.hosting === 'customer'
        ? (await this.hotPath.run(CLAIM_CUSTOMER_HOSTED, parameters))[0]
        : this.claimWhatFits(parameters);

    const open = new OpenClaim(parameters, waitLimit.abandoned);
    const mayTakeNewRuns = (): boolean =>
      worker.placement === null && waitLimit.timeoutMs > 0 && !this.weighing.has(workerId);
    const withdraw = async (): Promise<Claim | undefined> => {
      const attempts = await this.waitingClaims.withdraw(open);
      if (attempts.length === 0) return undefined;
      this.emptyQueues.noteGiven(workerId, received + attempts.length);
      return { received: received + attempts.length, attempts, drain: false };
    };

    const look = async (): Promise<Claim | undefined> => {
      // What one of a customer's workers leaves, another may take, and a serverless call looks only once.
      const row = await (worker.hosting === 'managed'
        ? this.emptyQueues.claimUnlessEmpty(
            worker,
            `${environmentId} ${begunLane} ${freshLane ?? ''}`,
            received,
            claimNow,
          )
        : claimNow());
      if (row === undefined) return undefined;
      // A worker that was given up on is not told to drain, since it would then report a planned exit.
      if (row.status === 'exited') throw workerIsGone();
      if (row.attempts.length > 0)
        return { received: received + row.attempts.length, attempts: row.attempts, drain: false };
      if (row.given === received) return row.status === 'ready' ? undefined : { received, attempts: [], drain: true };
      await share.reserveUpTo(2 * MAX_INPUT_BYTES_PER_CLAIM);
      const again = await this.hotPath.run(UNRECEIVED_ATTEMPTS, { workerId, received, given: row.given });
      const last = again.at(-1);
      const attempts = again.map(({ attempt }) => attempt);
      return { received: last?.isFull ? last.ordinal : row.given, attempts, drain: false };
    };
    // Two copies of one request race for the same ordinals. The loser's next look finds the winner's attempts.
    const lookAfterTwin = (error: unknown): Promise<Claim | undefined> => {
      if (!isUniqueViolation(error)) throw error;
      return look();
    };
    const found = await this.wakeups.waitFor(`queue:${environmentId}`, waitLimit, async (wake) => {
      const handed = await withdraw();
      if (handed) return handed;
      if (mayTakeNewRuns()) this.waitingClaims.expect(environmentId);
      const claimed = await look().catch(lookAfterTwin);
      open.wake = wake;
      if (claimed === undefined && mayTakeNewRuns()) this.waitingClaims.add(open);
      return claimed;
    });
    const claim = found ?? (await withdraw());
    if (claim === undefined) return { received, attempts: [], drain: false };
    // The worker will repeat its request, or has done so already, and that one has to find these attempts.
    if (claim.attempts.length > 0 && waitLimit.abandoned()) this.wakeups.wake(`queue:${environmentId}`);
    for (const { runId } of claim.attempts) this.wakeups.wake(`progress:${runId}`);
    await this.addShortJournals(workerId, claim.attempts);
    return claim;
  }

  /** In a statement of its own, since the claim's could miss an outcome that was committed while it was locking the runs. */
  private async addShortJournals(workerId: string, attempts: readonly ClaimedAttempt[]): Promise<void> {
    const resumed = attempts.filter(({ hasJournal }) => hasJournal).slice(0, MAX_JOURNALS_PER_CLAIM);
    if (resumed.length === 0) return;
    const ids = resumed.map(({ runId, number }) => ({ runId, attempt: number }));
    const pages = await readJournalPages(this.hotPath, workerId, ids, { onlyShort: true });
    for (const attempt of resumed) attempt.journal = pages.get(attempt.runId);
  }

  /** Where all runs are light, this is one statement. */
  private async claimWhatFits(
    parameters: ClaimParameters & { freshLane: string | null },
  ): Promise<ClaimOutcome | undefined> {
    if (!this.weighing.has(parameters.workerId)) {
      const [row] = await this.hotPath.run(CLAIM, parameters);
      if (!row?.mustWeigh) return row;
      this.weighing.set(parameters.workerId, true);
      // Other claims passed over the runs that this one had locked and then left.
      this.wakeups.wake(`queue:${parameters.environmentId}`);
    }
    return this.admission.claim(parameters);
  }
}
