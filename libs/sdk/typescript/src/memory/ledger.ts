import { Account, type Kind, type Pool, sum } from './account.js';

/** An ended account with less than this is not worth keeping apart until the next collection. */
const SMALL_BYTES = 2 ** 20;

/**
 * Divides V8's memory counters among the accounts. A rise is charged to the code that was running. A fall is shared out
 * by a guess, since the collector frees anyone's garbage.
 */
export class Ledger {
  /** What ended runs have left, and what code outside any run has allocated. */
  readonly remains = new Account();
  readonly accounts = new Set([this.remains]);
  /** The fresh memory of all accounts. It is kept as a running sum, because it is read after every callback. */
  fresh = 0;

  /** What accounts that have ended had held. Most of it is garbage by now. */
  get ended(): number {
    return sum(this.accounts, (account) => (account.hasEnded ? account.total - account.fresh : 0));
  }

  /** What the open accounts held at the last collection, as far as V8 counts it. */
  get held(): number {
    return sum(this.accounts, ({ hasEnded, heap, buffers }) => (hasEnded ? 0 : heap.held + buffers.held));
  }

  open(account: Account): Account {
    this.accounts.add(account);
    account.run?.accounts.add(account);
    return account;
  }

  close(account: Account): void {
    account.hasEnded = true;
    if (account.total < SMALL_BYTES) this.merge(account);
  }

  charge(account: Account, kind: Kind, bytes: number): void {
    account[kind].fresh += bytes;
    this.fresh += bytes;
  }

  /**
   * Takes freed memory off the accounts. Most objects die young, so fresh memory goes first. In a full collection, the
   * memory of ended accounts goes before that.
   */
  free(kind: Kind, bytes: number, isFull = false): void {
    const all = [...this.accounts].map((account) => account[kind]);
    const ended = [...this.accounts].filter(({ hasEnded }) => hasEnded).map((account) => account[kind]);
    let rest = isFull ? take(ended, 'held', take(ended, 'fresh', bytes)) : bytes;
    rest = take(ended, 'held', take(all, 'fresh', rest));
    take(all, 'held', rest);
    this.fresh = sum(this.accounts, ({ fresh }) => fresh);
  }

  freeOther(bytes: number): void {
    const all = [...this.accounts];
    const ended = all.filter(({ hasEnded }) => hasEnded);
    take(all, 'other', take(ended, 'other', bytes));
  }

  /**
   * Call after a full collection. The order in which memory is freed above is only a guess, so each account now gets
   * what samples prove it to hold. What no sample covers stays with those that had more than was proven.
   */
  confirm(kind: Kind, proven: ReadonlyMap<Account, number>): void {
    const had = (account: Account): number => account[kind].held + account[kind].fresh;
    const unproven = (account: Account): number => Math.max(0, had(account) - (proven.get(account) ?? 0));
    const [total, allProven] = [sum(this.accounts, had), sum(proven.values(), (bytes) => bytes)];
    const provenShare = Math.min(1, total / (allProven || 1));
    const unprovenShare = Math.max(0, total - allProven) / (sum(this.accounts, unproven) || 1);
    for (const account of this.accounts) {
      account[kind].held = (proven.get(account) ?? 0) * provenShare + unproven(account) * unprovenShare;
      account[kind].fresh = 0;
    }
    this.fresh = sum(this.accounts, ({ fresh }) => fresh);
  }

  mergeEnded(): void {
    for (const account of this.accounts) if (account.hasEnded) this.merge(account);
  }

  private merge(account: Account): void {
    if (this.accounts.delete(account)) account.mergeIntoHeir();
  }
}

/** Takes the same share from each, and returns what they could not give. */
function take<Field extends keyof Pool | 'other'>(from: Record<Field, number>[], field: Field, bytes: number): number {
  const available = sum(from, (one) => one[field]);
  if (available === 0 || bytes === 0) return bytes;
  const kept = Math.max(0, 1 - bytes / available);
  for (const one of from) one[field] *= kept;
  return Math.max(0, bytes - available);
}
