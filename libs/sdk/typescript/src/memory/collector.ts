import { LATEST_MIB, limitIn, MIB } from '../monitor/shared.js';
import { type Account, sum } from './account.js';
import type { AllocationTracker } from './allocation-tracker.js';
import { isCollectionDue, REST } from './collection-policy.js';
import type { Floors } from './floors.js';
import type { OpenAccounts } from './open-accounts.js';

/** Collects garbage when the accounts have become too uncertain, or when another floor is due. */
export class Collector {
  private last = { endedAt: 0, tookMs: 0 };

  constructor(
    private readonly tracker: AllocationTracker,
    private readonly open: OpenAccounts,
    private readonly floors: Floors,
    private readonly baseMib: number,
    private readonly cells: Int32Array,
  ) {}

  isDue(isDetailed: boolean): boolean {
    const rest = (performance.now() - this.last.endedAt) / this.last.tookMs;
    if (this.floors.isDue(this.open.endedRuns) && rest >= (isDetailed ? REST.detailed : REST.coarse)) return true;
    const { accounts, fresh, ended, held, remains } = this.tracker.ledger;
    const survival = (account: Account): number => (account === remains ? 0 : (account.run?.survival ?? 1));
    return isCollectionDue({
      doubtful: fresh + ended,
      likelyNews: ended + sum(accounts, (account) => account.fresh * survival(account)),
      held,
      used: Math.max(Atomics.load(this.cells, LATEST_MIB) * MIB, this.baseMib * MIB + held + ended + fresh),
      limit: limitIn(this.cells),
      rest,
      isCoarse: !isDetailed,
    });
  }

  /** Tries the young generation first. Says whether it took a full collection. */
  collect(isDetailed: boolean): boolean {
    this.tracker.collectYoung();
    const startedAt = performance.now();
    if (!this.isDue(isDetailed)) {
      // All that was in doubt has died young, as it does under a steady load, so there is no use in asking again soon.
      if (!isDetailed) this.last.endedAt = startedAt;
      return false;
    }
    this.tracker.collect(this.open.runs);
    this.last = { endedAt: performance.now(), tookMs: performance.now() - startedAt };
    this.floors.add(this.open.endedRuns, this.tracker.ledger.remains);
    return true;
  }
}
