import type { ClaimedAttempt } from '@berthage/contracts';
import { Injectable } from '@nestjs/common';
import type { ClaimForNewRuns } from '../lifecycle/claim.store';

/** Each claim that a statement looks at costs it several lookups, whether or not it gets a run. */
const MAX_CLAIMS_PER_ENVIRONMENT = 8;
/** Under load, it takes about this long to give a worker runs and to hear its next claim. */
const BACK_WITHIN_MS = 30;

/** One request of a worker for runs. */
export class OpenClaim {
  /** Set from when a submission borrows the claim. It resolves with the runs that the submission gave it, if any. */
  loan: Promise<ClaimedAttempt[]> | undefined;
  /** Makes its request look again. */
  wake = (): void => undefined;

  constructor(
    readonly parameters: ClaimForNewRuns,
    readonly isAbandoned: () => boolean,
  ) {}
}

/** A claim that a submission's statement may give runs to. `giveBack` must be called once that statement has ended. */
export interface BorrowedClaim {
  parameters: ClaimForNewRuns;
  giveBack(attempts: ClaimedAttempt[]): void;
}

interface Expectation {
  arrival: Promise<void>;
  end(): void;
}

/**
 * The claims in this process that have found their queue empty and are waiting. The statement that submits runs makes these
 * claims too, which spares each run a commit and a version of its row. That statement checks everything for itself, so what
 * is kept here may be out of date, and a run that it does not hand over is queued like any other.
 */
@Injectable()
export class WaitingClaims {
  /** By environment and then by worker, the longest waiting first. */
  private readonly waiting = new Map<string, Map<string, OpenClaim>>();
  private readonly expected = new Map<string, Expectation>();

  add(claim: OpenClaim): void {
    const { environmentId, workerId } = claim.parameters;
    const claims = this.waiting.get(environmentId) ?? new Map<string, OpenClaim>();
    this.waiting.set(environmentId, claims.set(workerId, claim));
    this.expected.get(environmentId)?.end();
  }

  /** Ends a claim's waiting. If a submission has borrowed it, this waits for the runs which that gives it. */
  async withdraw(claim: OpenClaim): Promise<ClaimedAttempt[]> {
    const { loan } = claim;
    claim.loan = undefined;
    this.remove(claim);
    return (await loan) ?? [];
  }

  /** Borrows at most one claim for each new run, given by its environment. */
  borrow(environmentIds: readonly string[]): BorrowedClaim[] {
    const borrowed: BorrowedClaim[] = [];
    for (const environmentId of new Set(environmentIds)) {
      const runs = environmentIds.filter((id) => id === environmentId).length;
      const most = borrowed.length + Math.min(runs, MAX_CLAIMS_PER_ENVIRONMENT);
      for (const claim of this.waiting.get(environmentId)?.values() ?? []) {
        if (borrowed.length === most) break;
        this.remove(claim);
        if (!claim.isAbandoned()) borrowed.push(this.lend(claim));
      }
    }
    return borrowed;
  }

  /** Call when a claim is being served. Soon either that claim or its worker's next one is likely to be waiting. */
  expect(environmentId: string): void {
    if (this.waiting.has(environmentId) || this.expected.has(environmentId)) return;
    let arrive: () => void;
    const arrival = new Promise<void>((resolve) => (arrive = resolve));
    const end = (): void => {
      clearTimeout(timer);
      this.expected.delete(environmentId);
      arrive();
    };
    const timer = setTimeout(end, BACK_WITHIN_MS);
    this.expected.set(environmentId, { arrival, end });
  }

  /** Resolves once a claim that is about to come has come. No run could start before then anyway. */
  nextArrival(environmentId: string): Promise<void> | undefined {
    return this.expected.get(environmentId)?.arrival;
  }

  private lend(claim: OpenClaim): BorrowedClaim {
    let settle: (attempts: ClaimedAttempt[]) => void;
    const loan = (claim.loan = new Promise((resolve) => (settle = resolve)));
    this.expect(claim.parameters.environmentId);
    return {
      parameters: claim.parameters,
      giveBack: (attempts) => {
        settle(attempts);
        // Its request has withdrawn it meanwhile, and is waiting for the loan itself.
        if (claim.loan !== loan) return;
        if (attempts.length > 0) return claim.wake();
        claim.loan = undefined;
        this.add(claim);
      },
    };
  }

  private remove(claim: OpenClaim): void {
    const { environmentId, workerId } = claim.parameters;
    const claims = this.waiting.get(environmentId);
    // A repeat of the request may have taken its place.
    if (claims?.get(workerId) !== claim) return;
    claims.delete(workerId);
    if (claims.size === 0) this.waiting.delete(environmentId);
  }
}
