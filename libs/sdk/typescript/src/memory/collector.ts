import { LATEST_MIB, limitIn, MIB } from '../monitor/shared.js';
import { type Account, sum } from './account.js';
import type { Books } from './books.js';
import { isCollectionDue, REST } from './collection-policy.js';
import type { Floors } from './floors.js';
import type { OpenAccounts } from './open-accounts.js';

/** Collects garbage when the books need setting right, or the floor needs another look. */
export class Collector {
  private last = { endedAt: 0, tookMs: 0 };

  constructor(
    private readonly books: Books,
    private readonly open: OpenAccounts,
    private readonly floors: Floors,
    private readonly baseMib: number,
    private readonly cells: Int32Array,
  ) {}

  isDue(isClose: boolean): boolean {
    const rest = (performance.now() - this.last.endedAt) / this.last.tookMs;
    if (this.floors.isDue(this.open.endedRuns) && rest >= (isClose ? REST.close : REST.thrifty)) return true;
    const { accounts, fresh, ended, held, remains } = this.books.ledger;
    const survival = (account: Account): number => (account === remains ? 0 : (account.run?.survival ?? 1));
    return isCollectionDue({
      doubtful: fresh + ended,
      likelyNews: ended + sum(accounts, (account) => account.fresh * survival(account)),
      held,
      used: Math.max(Atomics.load(this.cells, LATEST_MIB) * MIB, this.baseMib * MIB + held + ended + fresh),
      limit: limitIn(this.cells),
      rest,
      isThrifty: !isClose,
    });
  }

  /** Tries the young generation first. Says whether it took a full collection. */
  collect(isClose: boolean): boolean {
    this.books.collectYoung();
    const startedAt = performance.now();
    if (!this.isDue(isClose)) {
      // All that was in doubt has died young, as it does under a steady load, so there is no use in asking again soon.
      if (!isClose) this.last.endedAt = startedAt;
      return false;
    }
    this.books.collect(this.open.runs);
    this.last = { endedAt: performance.now(), tookMs: performance.now() - startedAt };
    this.floors.add(this.open.endedRuns, this.books.ledger.remains);
    return true;
  }
}
