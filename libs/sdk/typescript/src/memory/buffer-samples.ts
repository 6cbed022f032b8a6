import type { Account } from './account.js';
import type { Allocation } from './stacks.js';

const MAX_SAMPLES = 4096;

interface Sample extends Allocation {
  account: Account;
  token: WeakRef<object>;
  turn: number;
}

/** Follows some buffers until they are collected. The heap profiler cannot, since their bytes lie outside the heap. */
export class BufferSamples {
  live: Sample[] = [];
  /**
   * A sample refers weakly to a token that lives as long as the buffer, so that it never keeps the buffer itself alive.
   */
  private readonly tokens = new WeakMap<object, object>();
  private turn = 0;
  private nextTurn: NodeJS.Immediate | undefined;

  /**
   * The samples that are known to be alive. A weak reference keeps its target until the event loop has had a turn, so a
   * newer sample proves nothing.
   */
  get proven(): Sample[] {
    return this.live.filter(({ turn }) => turn < this.turn);
  }

  has(buffer: object): boolean {
    return this.tokens.has(buffer);
  }

  add(buffer: object, account: Account, allocation: Allocation): void {
    const token = {};
    this.tokens.set(buffer, token);
    const sample = { ...allocation, account, token: new WeakRef(token), turn: this.turn };
    if (this.live.push(sample) > MAX_SAMPLES) this.thin();
    this.nextTurn ??= setImmediate(() => {
      this.turn++;
      this.nextTurn = undefined;
    });
  }

  /** Call after a full collection. */
  dropCollected(): void {
    this.live = this.live.filter(({ token }) => token.deref() !== undefined);
    for (const sample of this.live) sample.account = sample.account.current;
  }

  /** Makes room for more samples by merging similar neighbours. If that is not enough, it drops the smallest. */
  private thin(): void {
    this.dropCollected();
    if (this.live.length <= MAX_SAMPLES / 2) return;
    const unpaired = new Map<Account, Sample>();
    this.live = this.live.filter((sample) => {
      const other = unpaired.get(sample.account);
      if (other === undefined || other.stack[0]?.at.line !== sample.stack[0]?.at.line)
        return unpaired.set(sample.account, sample);
      other.bytes += sample.bytes;
      return !unpaired.delete(sample.account);
    });
    if (this.live.length > 0.75 * MAX_SAMPLES)
      this.live = this.live.sort((a, b) => b.bytes - a.bytes).slice(0, MAX_SAMPLES / 2);
  }
}
