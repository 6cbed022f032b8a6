import { Problem } from '../problem';
import { isOutage } from './outage';

const MAX_BATCH_ITEMS = 256;
const MAX_BATCH_BYTES = 4 * 1024 * 1024;
/** With a full batch waiting this long, the database is not keeping up, and a quick refusal is kinder than a place in line. */
const MAX_WAIT_MS = 1000;
const MAX_WAITING_ITEMS = 20_000;
const MAX_WAITING_BYTES = 256 * 1024 * 1024;

interface Waiting<Item, Result> {
  item: Item;
  bytes: number;
  since: number;
  resolve: (result: Result) => void;
  reject: (error: unknown) => void;
}

/**
 * Keeps one statement in flight, and lets what arrives meanwhile form the next. There is no timer, so a lone caller
 * waits for nobody, and under load many callers share a commit.
 */
export class Batcher<Item, Result> {
  private readonly waiting: Waiting<Item, Result>[] = [];
  private waitingBytes = 0;
  private inFlight = 0;

  /** `execute` answers with one result for each item, in order. With `secondFrom` items waiting, a second statement starts. */
  constructor(
    private readonly execute: (items: Item[]) => Promise<Result[]>,
    private readonly secondFrom = Infinity,
  ) {}

  add(item: Item, bytes = 0): Promise<Result> {
    const since = Date.now();
    if (this.isPastCapacity(since)) {
      return Promise.reject(
        new Problem('UNAVAILABLE', 'The server is past its capacity. Nothing was changed; try again.'),
      );
    }
    return new Promise((resolve, reject) => {
      this.waiting.push({ item, bytes, since, resolve, reject });
      this.waitingBytes += bytes;
      if (this.inFlight >= this.mayBeInFlight) return;
      this.inFlight++;
      // Requests that were read in the same turn of the event loop go together.
      setImmediate(() => void this.drain());
    });
  }

  private get mayBeInFlight(): number {
    return this.waiting.length >= this.secondFrom ? 2 : 1;
  }

  private isPastCapacity(now: number): boolean {
    const { length } = this.waiting;
    if (length >= MAX_WAITING_ITEMS || this.waitingBytes > MAX_WAITING_BYTES) return true;
    return length >= MAX_BATCH_ITEMS && now - (this.waiting[0]?.since ?? now) > MAX_WAIT_MS;
  }

  private async drain(): Promise<void> {
    while (this.waiting.length > 0 && this.inFlight <= this.mayBeInFlight) await this.settle(this.takeBatch());
    this.inFlight--;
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
