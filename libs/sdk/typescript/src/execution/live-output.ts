import type { OutputEntry, OutputWrite } from '@berthage/contracts';
import type { OutputSender } from '../output-sender.js';
import type { Limits } from './values.js';

/** The server counts at least this much for a chunk, beside its value. */
const BYTES_PER_ENTRY = 30;

export interface OutputBatch {
  write: OutputWrite;
  bytes: number;
  /**
   * The commits of the steps' starts, which must come before this write. The server can note that a step has emitted
   * only if it has that step.
   */
  stepStarts: Promise<unknown>[];
  onSent: () => void;
}

const bytesOf = ({ value = '' }: OutputEntry): number => BYTES_PER_ENTRY + value.length;

/** What the steps of one attempt have emitted and the server does not have yet. */
export class LiveOutput {
  private entries: OutputEntry[] = [];
  private readonly stepStarts = new Set<Promise<unknown>>();
  private sequence = 0;
  private emittedBytes = 0;
  private addedCount = 0;
  private sentCount = 0;
  private waiters: { untilCount: number; resolve: () => void }[] = [];
  private isOpen: boolean;

  constructor(
    private readonly token: string,
    private readonly limits: Limits,
    private readonly sender: OutputSender,
  ) {
    this.isOpen = limits.features?.includes('emit') ?? false;
  }

  get isEmpty(): boolean {
    return this.entries.length === 0;
  }

  get isAwaited(): boolean {
    return this.waiters.length > 0;
  }

  /**
   * Queues an entry, and says whether it will be sent. Once the output is sure to be past its limit, only resets are
   * sent.
   */
  add(entry: OutputEntry, stepStart: Promise<unknown>): boolean {
    const isPastBound = this.emittedBytes > (this.limits.maxLiveOutputBytes ?? Infinity);
    if (!this.isOpen || (isPastBound && entry.value !== undefined)) return false;
    this.emittedBytes += bytesOf(entry);
    this.addedCount++;
    this.stepStarts.add(stepStart);
    if (this.entries.push(entry) === 1) this.sender.add(this);
    return true;
  }

  /** Resolves when the server has all that was added so far. */
  async flush(): Promise<void> {
    if (!this.isOpen || this.sentCount === this.addedCount) return;
    await new Promise<void>((resolve) => {
      this.waiters.push({ untilCount: this.addedCount, resolve });
      if (!this.isEmpty) this.sender.add(this);
    });
  }

  /** The oldest entries, up to the one that passes `maxBytes`. */
  take(maxBytes: number): OutputBatch {
    let [count, bytes] = [0, 0];
    for (const entry of this.entries) {
      if (bytes >= maxBytes) break;
      bytes += bytesOf(entry);
      count++;
    }
    const write = { token: this.token, sequence: this.sequence++, entries: this.entries.splice(0, count) };
    const stepStarts = [...this.stepStarts];
    this.stepStarts.clear();
    return { write, bytes, stepStarts, onSent: () => this.release((this.sentCount += count)) };
  }

  /** Drops what is unsent, since the server takes nothing more for an attempt that has ended. */
  close(): void {
    this.isOpen = false;
    this.entries = [];
    this.stepStarts.clear();
    this.release(Infinity);
  }

  private release(sentCount: number): void {
    for (const { untilCount, resolve } of this.waiters) if (untilCount <= sentCount) resolve();
    this.waiters = this.waiters.filter(({ untilCount }) => untilCount > sentCount);
  }
}
