import { residentBytes } from '../monitor/cgroup.js';
import type { MemorySummary } from '../monitor/shared.js';
import { type Account, type Kind, type RunMemory, sum } from './account.js';
import type { AllocationTracker } from './allocation-tracker.js';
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

/** Summarizes the accounts for the monitor thread, which cannot read the main thread's objects. */
export class SummaryWriter {
  private readonly sites = new RecentSites();
  private readonly leakSites = new RecentSites();

  constructor(
    private readonly tracker: AllocationTracker,
    private readonly floors: Floors,
    private readonly baseMib: number,
  ) {}

  write(runs: readonly RunMemory[], giantCall: GiantCall | undefined): MemorySummary {
    const { tracker, floors } = this;
    // What earlier runs have left has its own list. In this one, a model that one of them loaded would pass for an open run's.
    const owners = [...tracker.ledger.accounts].filter(({ run }) => run !== undefined || !floors.isNotable);
    return {
      baseMib: this.baseMib,
      resident: residentBytes() + tracker.otherMemory.notResident,
      heap: tracker.counters.used_heap_size,
      heapLimit: tracker.counters.heap_size_limit,
      buffers: tracker.counters.external_memory,
      runs: runs.map(lineOf),
      sites: this.sitesOf(owners, this.sites),
      leakSites: floors.isNotable ? this.sitesOf([tracker.ledger.remains], this.leakSites) : [],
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
  private sitesOf(accounts: Iterable<Account>, recent: RecentSites): MemorySummary['sites'] {
    const bytes = sum(accounts, (account) => inProcess(account) - (account.run ? 0 : account.fresh));
    return bytes >= NOTABLE_BYTES ? recent.of(bytes, () => topSites(this.tracker.allocationsOf(accounts))) : [];
  }
}

function lineOf({ execution, accounts }: RunMemory): MemorySummary['runs'][number] {
  const steps = [...accounts].filter(({ step, hasEnded }) => step && !hasEnded);
  const most = steps.reduce((a, b) => (a && a.total >= b.total ? a : b), steps[0]);
  return {
    token: execution.attempt.token,
    bytes: sum(accounts, inProcess),
    openSteps: execution.openSteps,
    step: most?.step && { index: most.step.index, name: most.step.name, bytes: inProcess(most) },
  };
}
