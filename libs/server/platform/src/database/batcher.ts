import { Problem } from '../problem';
import { isLockBusy, isOutage } from './outage';

const MAX_BATCH_ITEMS = 256;
const MAX_BATCH_BYTES = 4 * 1024 * 1024;
/** With a full batch waiting this long, the database is not keeping up, and a quick refusal is kinder than a place in line. */
const MAX_WAIT_MS = 1000;
/** A larger item would make its batch slow for all the others. */
const MAX_SMALL_ITEM_BYTES = 64 * 1024;
const MAX_WAITING_ITEMS = 20_000;
const MAX_WAITING_BYTES = 256 * 1024 * 1024;

interface Waiting<Item, Result> {
  item: Item;
  bytes: number;
  since: number;
  resolve: (result: Result) => void;
  reject: (error: unknown) => void;
}

interface BatcherOptions<Item> {
  /** With this many items waiting, a second statement starts. */
  secondFrom?: number;
  /**
   * For a statement that can meet a lock, and then fails. The items of that batch go on in a batcher for each owner, where
   * `execute` is told the owner and may wait. So only the owner of the locked row is held up.
   */
  ownerOf?: (item: Item) => string;
  onIdle?: () => void;
}

/**
 * Keeps one statement in flight, and lets what arrives meanwhile form the next. There is no timer, so a lone caller
 * waits for nobody, and under load many callers share a commit.
 */
export class Batcher<Item, Result> {
  private readonly waiting: Waiting<Item, Result>[] = [];
  private waitingBytes = 0;
  private inFlight = 0;
  private largeItems: Batcher<Item, Result> | undefined;
  private readonly ownBatchers = new Map<string, Batcher<Item, Result>>();

  /** `execute` answers with one result for each item, in order. */
  constructor(
    private readonly execute: (items: Item[], owner?: string) => Promise<Result[]>,
    private readonly options: BatcherOptions<Item> = {},
  ) {}

  /** Large items are batched apart from the small ones. */
  add(item: Item, bytes = 0): Promise<Result> {
    if (bytes <= MAX_SMALL_ITEM_BYTES) return this.enqueue(item, bytes);
    this.largeItems ??= new Batcher(this.execute, { ownerOf: this.options.ownerOf });
    return this.largeItems.enqueue(item, bytes);
  }

  private enqueue(item: Item, bytes: number): Promise<Result> {
    const since = Date.now();
    if (this.isPastCapacity(since)) {
      return Promise.reject(
        new Problem('UNAVAILABLE', 'The server is past its capacity. Nothing was changed; try again.'),
      );
    }
    const owner = this.ownBatchers.size > 0 ? this.options.ownerOf?.(item) : undefined;
    if (owner !== undefined && this.ownBatchers.has(owner)) return this.addApart(owner, item, bytes);
    return new Promise((resolve, reject) => {
      this.waiting.push({ item, bytes, since, resolve, reject });
      this.waitingBytes += bytes;
      if (this.inFlight >= this.mayBeInFlight) return;
      this.inFlight++;
      // Requests that were read in the same turn of the event loop go together.
      setImmediate(() => void this.drain());
    });
  }

  /** The item's bytes still count here, so that all the batchers together have one bound. */
  private addApart(owner: string, item: Item, bytes: number): Promise<Result> {
    const own =
      this.ownBatchers.get(owner) ??
      new Batcher<Item, Result>((items) => this.execute(items, owner), {
        onIdle: () => this.ownBatchers.delete(owner),
      });
    this.ownBatchers.set(owner, own);
    this.waitingBytes += bytes;
    return own.enqueue(item, bytes).finally(() => (this.waitingBytes -= bytes));
  }

  private get mayBeInFlight(): number {
    return this.waiting.length >= (this.options.secondFrom ?? Infinity) ? 2 : 1;
  }

  private isPastCapacity(now: number): boolean {
    const { length } = this.waiting;
    if (length >= MAX_WAITING_ITEMS || this.waitingBytes > MAX_WAITING_BYTES) return true;
    return length >= MAX_BATCH_ITEMS && now - (this.waiting[0]?.since ?? now) > MAX_WAIT_MS;
  }

  private async drain(): Promise<void> {
    while (this.waiting.length > 0 && this.inFlight <= this.mayBeInFlight) await this.settle(this.takeBatch());
    if (--this.inFlight === 0) this.options.onIdle?.();
  }

  private takeBatch(): Waiting<Item, Result>[] {
    let count = 0;
    let bytes = 0;
    for (const next of this.waiting) {
      if (count === MAX_BATCH_ITEMS || bytes > MAX_BATCH_BYTES) break;
      count++;
      bytes += next.bytes;
    }
    this.waitingBytes -= bytes;
    return this.waiting.splice(0, count);
  }

  private async settle(batch: Waiting<Item, Result>[]): Promise<void> {
    try {
      const results = await this.execute(batch.map(({ item }) => item));
      batch.forEach(({ resolve }, at) => resolve(results[at] as Result));
    } catch (error) {
      const { ownerOf } = this.options;
      if (ownerOf && isLockBusy(error)) {
        for (const { item, bytes, resolve, reject } of batch)
          this.addApart(ownerOf(item), item, bytes).then(resolve, reject);
        return;
      }
      if (batch.length === 1 || isOutage(error)) {
        for (const { reject } of batch) reject(error);
        return;
      }
      // One caller's bad item must not fail another's, so the halves are tried apart.
      const half = batch.length >> 1;
      await this.settle(batch.slice(0, half));
      await this.settle(batch.slice(half));
    }
  }
}
