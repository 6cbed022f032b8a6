import type { Execution } from '../execution/execution.js';
import type { StepHeader } from '../execution/step.js';
import { MIB } from '../monitor/shared.js';
import type { Stack } from './stacks.js';

/** The two kinds of memory that V8 counts: its heap, and what lies outside it, such as buffers and very long strings. */
export type Kind = 'heap' | 'buffers';

/** Bytes that have survived a full collection, and bytes allocated since, of which any share may be garbage. */
export interface Pool {
  held: number;
  fresh: number;
}

/** The memory of one step, of a run's code outside its steps, or of no open run. All figures are in bytes. */
export class Account {
  readonly heap: Pool = { held: 0, fresh: 0 };
  readonly buffers: Pool = { held: 0, fresh: 0 };
  /** What V8 does not count: native code, worker threads and tmpfs. */
  other = 0;
  children = 0;
  threads = 0;
  /** How long this account's code has run since `other` was last measured. */
  busyMs = 0;
  /**
   * How much heap this account's last callback allocated. It is used as the estimate for a callback during which the
   * collector ran.
   */
  lastHeapRise = 0;
  /**
   * The stack at which this account's code last asked Node for I/O. Node allocates the result later, with none of that
   * code on the stack.
   */
  lastRequest: Stack = [];
  hasEnded = false;
  private isMerged = false;

  /**
   * `heir` gets the memory that is left when this account ends. A step's heir is its run, and a run's is the worker.
   */
  constructor(
    private readonly heir?: Account,
    readonly run?: RunMemory,
    readonly step?: StepHeader,
  ) {}

  get fresh(): number {
    return this.heap.fresh + this.buffers.fresh;
  }

  get total(): number {
    return this.heap.held + this.buffers.held + this.fresh + this.other + this.children;
  }

  /** The account that has this one's memory now. */
  get current(): Account {
    return this.isMerged && this.heir ? this.heir.current : this;
  }

  mergeIntoHeir(): void {
    this.isMerged = true;
    this.run?.accounts.delete(this);
    const heir = this.current;
    for (const kind of ['heap', 'buffers'] as const) {
      heir[kind].held += this[kind].held;
      heir[kind].fresh += this[kind].fresh;
    }
    heir.other += this.other;
    // An ended run's child processes are not passed on. The next scan shows whether they are still alive.
    if (heir.run) heir.children += this.children;
    heir.threads += this.threads;
  }
}

/** The accounts of one attempt, and the most that they have held together. */
export class RunMemory {
  readonly accounts = new Set<Account>();
  readonly account: Account;
  peak = 0;
  /** The share of the run's allocations that has survived garbage collection so far. */
  survival: number | undefined;
  private collected = { fresh: 0, kept: 0 };

  constructor(
    readonly execution: Execution,
    remains: Account,
  ) {
    this.account = new Account(remains, this);
  }

  get total(): number {
    return sum(this.accounts, ({ total }) => total);
  }

  get fresh(): number {
    return sum(this.accounts, ({ fresh }) => fresh);
  }

  /** Call after a collection, with the figures from before it. */
  noteCollection(total: number, fresh: number): void {
    const { collected } = this;
    collected.fresh += fresh;
    collected.kept = Math.max(0, collected.kept + fresh - (total - this.total));
    if (collected.fresh >= MIB) this.survival = Math.min(1, collected.kept / collected.fresh);
    this.notePeak(1);
  }

  /**
   * Updates the peak, counting the share `survival` of fresh memory as held. An ended step is left out, since it was
   * counted at its end.
   */
  notePeak(survival: number): void {
    const held = (account: Account): number =>
      account.hasEnded ? account.children : account.total - account.fresh * (1 - survival);
    this.peak = Math.max(this.peak, sum(this.accounts, held));
  }
}

export function sum<Item>(items: Iterable<Item>, amountOf: (item: Item) => number): number {
  let total = 0;
  for (const item of items) total += amountOf(item);
  return total;
}

export function addTo<Key>(totals: Map<Key, number>, key: Key, amount: number): void {
  totals.set(key, (totals.get(key) ?? 0) + amount);
}
