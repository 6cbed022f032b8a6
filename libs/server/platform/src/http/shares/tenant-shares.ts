import { formatBytes } from '@berthage/contracts';
import { Problem } from '../../problem';
import type { Settings } from '../../settings';

const MIB = 1024 * 1024;
/** So that two tenants who fill their shares still leave one for everyone else. */
const SHARES_OF_MEMORY = 3;
const MAX_WAIT_MS = 30_000;
/** A shorter wait for memory is the ordinary taking of turns, and no reason to drop a client. */
const WANTED_AFTER_MS = 1000;
const LOOK_AGAIN_MS = 5;
/** A tenant counts as active for this long after its last request. */
const ACTIVE_MS = 2000;
/** A tenant may be this far ahead of its pace before it has to wait. */
const BURST_MS = 500;
/** Less than the longest wait, so that one costly request does not get the next refused. */
const MAX_REST_MS = 20_000;

export type ShareSettings = Pick<Settings, 'transferMemoryMib' | 'heavyWorkPercent'>;

export interface Waiter {
  /** The memory that it needs, or 0 if it only waits for its tenant's rest to end. */
  bytes: number;
  since: number;
  start: () => void;
  refuse: (problem: Problem) => void;
}

/** What one tenant is using of this process. */
export class Account {
  openRequests = 0;
  heldBytes = 0;
  restsUntil = 0;
  /** Two lines, since a request that waits only for time may hold the memory that the first of the others needs. */
  readonly forTime = new Set<Waiter>();
  readonly forMemory = new Set<Waiter>();

  constructor(readonly tenant: string) {}
}

/**
 * Divides one process's memory and time among tenants. A large body or answer takes memory from its tenant's share until it
 * has left. Heavy work is followed by a rest: at 10%, a tenant that has kept the process busy for 50 ms rests until 500 ms
 * have passed. What cannot start waits in its own tenant's line, so nobody else waits for it.
 */
export class TenantShares {
  private readonly accounts = new Map<string, Account>();
  private readonly waiting = new Set<Account>();
  private readonly totalBytes: number;
  private readonly tenantBytes: number;
  private heldBytes = 0;
  private latest = { tenant: '', at: -Infinity };
  /** When a tenant other than the latest was last active. */
  private otherActiveAt = -Infinity;
  private isServing = false;

  constructor(private readonly settings: ShareSettings) {
    this.totalBytes = settings.transferMemoryMib * MIB;
    this.tenantBytes = this.totalBytes / SHARES_OF_MEMORY;
  }

  accountOf(tenant: string): Account {
    let account = this.accounts.get(tenant);
    if (account === undefined) this.accounts.set(tenant, (account = new Account(tenant)));
    return account;
  }

  noteActive({ tenant }: Account): void {
    if (tenant !== this.latest.tenant) this.otherActiveAt = this.latest.at;
    this.latest = { tenant, at: Date.now() };
  }

  /** A tenant that has the process to itself is not slowed down. */
  charge(account: Account, workMs: number): void {
    const { heavyWorkPercent } = this.settings;
    const now = Date.now();
    const otherActiveAt = account.tenant === this.latest.tenant ? this.otherActiveAt : this.latest.at;
    if (heavyWorkPercent >= 100 || now - otherActiveAt > ACTIVE_MS) return;
    const restMs = (workMs * 100) / heavyWorkPercent;
    account.restsUntil = Math.min(Math.max(account.restsUntil, now) + restMs, now + MAX_REST_MS);
  }

  hold(account: Account, bytes: number): void {
    account.heldBytes += bytes;
    this.heldBytes += bytes;
  }

  mayStartNow(account: Account, bytes: number): boolean {
    return lineOf(account, bytes).size === 0 && this.mayStart(account, bytes);
  }

  enqueue(account: Account, waiter: Waiter): void {
    lineOf(account, waiter.bytes).add(waiter);
    this.waiting.add(account);
    if (this.isServing) return;
    this.isServing = true;
    setImmediate(() => this.serve());
  }

  dequeue(account: Account, waiter: Waiter): void {
    lineOf(account, waiter.bytes).delete(waiter);
  }

  /** Whether another request is kept waiting by the memory that this tenant holds. */
  isMemoryWanted(account: Account): boolean {
    if (account.heldBytes > this.tenantBytes || this.heldBytes > this.totalBytes) return true;
    return [...this.waiting].some((other) => {
      const [first] = other.forMemory;
      if (first === undefined || Date.now() - first.since < WANTED_AFTER_MS) return false;
      return this.fitsShare(other, first.bytes) ? !this.fitsTotal(first.bytes) : other === account;
    });
  }

  /** The size of some answers is known only once they are made. They may take the memory past its limits, but not past twice those. */
  isOverdrawn(account: Account): boolean {
    return account.heldBytes > 2 * this.tenantBytes || this.heldBytes > 2 * this.totalBytes;
  }

  forgetIdle(): void {
    const now = Date.now();
    for (const account of this.accounts.values()) {
      const isIdle = account.openRequests === 0 && account.heldBytes === 0 && account.restsUntil < now;
      if (isIdle) this.accounts.delete(account.tenant);
    }
  }

  private mayStart(account: Account, bytes: number): boolean {
    const hasRested = account.restsUntil - Date.now() <= BURST_MS;
    return hasRested && (bytes === 0 || (this.fitsShare(account, bytes) && this.fitsTotal(bytes)));
  }

  /** What is larger than a whole share goes alone. */
  private fitsShare({ heldBytes }: Account, bytes: number): boolean {
    return heldBytes === 0 || heldBytes + bytes <= this.tenantBytes;
  }

  private fitsTotal(bytes: number): boolean {
    return this.heldBytes + Math.min(bytes, this.tenantBytes) <= this.totalBytes;
  }

  /** Each tenant starts one request in a turn of the event loop, whose cost is known by the next. Those that hold least go first. */
  private serve(): void {
    let hasStarted = false;
    for (const account of [...this.waiting].sort((a, b) => a.heldBytes - b.heldBytes)) {
      this.refuseOverdue(account);
      const [next] = account.forTime.size > 0 ? account.forTime : account.forMemory;
      if (next === undefined) this.waiting.delete(account);
      else if (this.mayStart(account, next.bytes)) {
        this.dequeue(account, next);
        next.start();
        hasStarted = true;
      }
    }
    if (hasStarted) setImmediate(() => this.serve());
    else if (this.waiting.size > 0) setTimeout(() => this.serve(), LOOK_AGAIN_MS);
    else this.isServing = false;
  }

  private refuseOverdue(account: Account): void {
    for (const line of [account.forTime, account.forMemory]) {
      for (const waiter of line) {
        if (Date.now() - waiter.since < MAX_WAIT_MS) break;
        line.delete(waiter);
        const detail = `This request waited ${MAX_WAIT_MS / 1000} s behind your other large ones, which may hold ${formatBytes(this.tenantBytes)} at once. Send fewer at a time.`;
        waiter.refuse(new Problem('RATE_LIMITED', detail));
      }
    }
  }
}

function lineOf(account: Account, bytes: number): Set<Waiter> {
  return bytes === 0 ? account.forTime : account.forMemory;
}
