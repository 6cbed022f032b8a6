import { residentBytes } from '../monitor/cgroup.js';
import type { Statement } from '../monitor/shared.js';
import { type Account, type Kind, type RunMemory, sum } from './account.js';
import type { Books } from './books.js';
import { NOTABLE_BYTES } from './collection-policy.js';
import type { Floors } from './floors.js';
import { RecentSites } from './recent-sites.js';
import { placeOf, topSites } from './sites.js';
import type { Stack } from './stacks.js';

/** A native call that is about to allocate a great deal at once. */
export interface GiantCall {
  kind: Kind;
  stack: Stack;
}

const inProcess = (account: Account): number => account.total - account.children;

/** Sums up the books for the monitor thread, which cannot read them. */
export class StatementWriter {
  private readonly sites = new RecentSites();
  private readonly leakSites = new RecentSites();

  constructor(
    private readonly books: Books,
    private readonly floors: Floors,
    private readonly baseMib: number,
  ) {}

  write(runs: readonly RunMemory[], giantCall: GiantCall | undefined): Statement {
    const { books, floors } = this;
    return {
      baseMib: this.baseMib,
      resident: residentBytes() + books.otherMemory.notResident,
      heap: books.counters.used_heap_size,
      heapLimit: books.counters.heap_size_limit,
      buffers: books.counters.external_memory,
      runs: runs.map(lineOf),
      sites: this.sitesOf(books.ledger.accounts, this.sites),
      leakSites: floors.isNotable ? this.sitesOf([books.ledger.remains], this.leakSites) : [],
      floors: floors.list,
      areFloorsNotable: floors.isNotable,
      isUrgent: runs.some(({ execution }) => execution.attempt.recordStarts),
      giantCall: giantCall && { kind: giantCall.kind, place: placeOf(giantCall.stack) },
    };
  }

  /** Call when a collection has shown what is really alive. */
  forgetSites(): void {
    this.sites.forget();
    this.leakSites.forget();
  }

  /** Finding sites reads source maps, which is not worth it for a worker that holds little. */
  private sitesOf(accounts: Iterable<Account>, recent: RecentSites): Statement['sites'] {
    const bytes = sum(accounts, (account) => inProcess(account) - (account.run ? 0 : account.fresh));
    return bytes >= NOTABLE_BYTES ? recent.of(bytes, () => topSites(this.books.allocationsOf(accounts))) : [];
  }
}

function lineOf({ execution, accounts }: RunMemory): Statement['runs'][number] {
  const steps = [...accounts].filter(({ step, hasEnded }) => step && !hasEnded);
  const most = steps.reduce((a, b) => (a && a.total >= b.total ? a : b), steps[0]);
  return {
    token: execution.attempt.token,
    bytes: sum(accounts, inProcess),
    openSteps: execution.openSteps,
    step: most?.step && { index: most.step.index, name: most.step.name, bytes: inProcess(most) },
  };
}
