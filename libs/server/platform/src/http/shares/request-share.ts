import { countOf } from '@berthage/contracts';
import { Problem } from '../../problem';
import type { Account, TenantShares, Waiter } from './tenant-shares';

/** About what it costs the server and the database to move a mebibyte one way. */
const WORK_MS_PER_BYTE = 10 / (1024 * 1024);
const WORK_MS_PER_REFUSAL = 1;
/** Work that helped nobody counts this many times, so that a tenant who wastes its share gets far less of it. */
const WASTE_FACTOR = 5;
/** Everyone who has not signed in shares one account. */
const STRANGERS = 'strangers';

/** What one request takes from its tenant's share of the process. */
export class RequestShare {
  heldBytes = 0;
  private account: Account;
  private waiter: Waiter | undefined;
  /** The work since the latest reservation, which is all that a stream wastes when its reader leaves. */
  private workMs = 0;
  private isAnswered = false;
  private isClosed = false;

  constructor(private readonly shares: TenantShares) {
    this.account = shares.accountOf(STRANGERS);
    this.account.openRequests++;
  }

  /** For one of the messages that a lasting request carries, each of which counts as a request. */
  forMessage(): RequestShare {
    return new RequestShare(this.shares);
  }

  /** Call before the body is read. `isIdle` is for what a worker sends even when it has nothing to do. */
  belongsTo(tenant: string, { maxOpen, isIdle = false }: { maxOpen: number; isIdle?: boolean }): void {
    const account = this.shares.accountOf(tenant);
    if (account.openRequests >= maxOpen)
      throw new Problem('RATE_LIMITED', `You are at the limit of ${countOf(maxOpen, 'open request')} at once.`);
    if (!this.isClosed) {
      this.account.openRequests--;
      account.openRequests++;
    }
    this.account = account;
    if (!isIdle) this.shares.noteActive(account);
  }

  /** Waits until so many bytes may be read into memory, in place of those that the request held before. */
  reserve(bytes: number): Promise<void> {
    this.release();
    return this.inTurn(bytes, () => {
      this.hold(bytes);
      this.workMs = 0;
      this.charge(bytes * WORK_MS_PER_BYTE);
    });
  }

  /** As `reserve`, for the most that something may need. Its tenant pays only for what it turns out to be. */
  reserveUpTo(bytes: number): Promise<void> {
    this.release();
    return this.inTurn(bytes, () => this.hold(bytes));
  }

  /** For what turns out to need more than was reserved. */
  hold(bytes: number): void {
    // Nothing would release it again.
    if (this.isAnswered && this.isClosed) return;
    this.heldBytes += bytes;
    this.shares.hold(this.account, bytes);
  }

  release(): void {
    this.shares.hold(this.account, -this.heldBytes);
    this.heldBytes = 0;
  }

  /** Charges the tenant for the time that `work` keeps the event loop. */
  timed<Result>(work: () => Result): Result {
    const startedAt = performance.now();
    try {
      return work();
    } finally {
      this.charge(performance.now() - startedAt);
    }
  }

  /** As `timed`, once the tenant has rested from its earlier work. It is done even if the client has gone, as a killed worker has. */
  async paced<Result>(work: () => Result): Promise<Result> {
    if (!this.shares.mayStartNow(this.account, 0))
      await new Promise<void>((start, refuse) => {
        this.shares.enqueue(this.account, { bytes: 0, since: Date.now(), start, refuse });
      });
    return this.timed(work);
  }

  /** Await this before a refusal is sent. It slows down a client that sends one bad request after another. */
  async payForRefusal(): Promise<void> {
    this.release();
    await this.inTurn(0, () => this.shares.charge(this.account, WORK_MS_PER_REFUSAL));
    this.payForWaste();
  }

  /** For a request that was refused, or whose answer was not read to its end. */
  payForWaste(): void {
    this.shares.charge(this.account, this.workMs * (WASTE_FACTOR - 1));
    this.workMs = 0;
  }

  get isMemoryWanted(): boolean {
    return this.heldBytes > 0 && this.shares.isMemoryWanted(this.account);
  }

  /** The request now holds its answer and nothing else. False if there is no room for that. */
  answer(bytes: number): boolean {
    this.isAnswered = true;
    this.release();
    if (bytes === 0) return true;
    this.charge(bytes * WORK_MS_PER_BYTE);
    if (this.isClosed) return false;
    this.hold(bytes);
    return this.account.heldBytes === bytes || !this.shares.isOverdrawn(this.account);
  }

  /** A request that is still being worked on keeps its memory, or a client could free its share by hanging up. */
  close(): void {
    this.isClosed = true;
    this.account.openRequests--;
    if (this.isAnswered) this.release();
    if (this.waiter === undefined) return;
    this.shares.dequeue(this.account, this.waiter);
    this.waiter.refuse(hungUp());
  }

  private charge(workMs: number): void {
    this.workMs += workMs;
    this.shares.charge(this.account, workMs);
  }

  private inTurn(bytes: number, begin: () => void): Promise<void> {
    if (this.shares.mayStartNow(this.account, bytes)) return Promise.resolve(begin());
    if (this.isClosed) return Promise.reject(hungUp());
    return new Promise((resolve, refuse) => {
      this.waiter = { bytes, since: Date.now(), start: () => resolve(begin()), refuse };
      this.shares.enqueue(this.account, this.waiter);
    });
  }
}

function hungUp(): Problem {
  return Problem.invalid({ field: '', message: 'The connection was closed before the answer' });
}
