import { setTimeout as pause } from 'node:timers/promises';
import { scratchFull } from './exit-report';
import type { Interruption, ScratchListener } from './runtime';

const NEARLY_FULL_SHARE = 0.8;

export interface ScratchOptions {
  limitMib: number;
  everyMs: number;
  /** MiB by worker. */
  measure(): Promise<Map<string, number>>;
  interrupt(workerId: string, interruption: Interruption): void;
}

/** A worker's next readings that call for something. */
interface Marks {
  askAtMib: number;
  /** Set once it has been let past the limit. */
  stopAboveMib?: number;
}

/**
 * Has a worker replaced before the files that its runs leave behind fill its scratch disk, and stops one that fills it.
 * Runs can start between two readings, so a worker that is being replaced may write the limit once more to finish them.
 */
export class ScratchGuard {
  private readonly marks = new Map<string, Marks>();
  private isClosed = false;

  constructor(private readonly options: ScratchOptions) {}

  /** Measuring takes at most a fifth of the time, however many files there are. */
  async watch(listener: ScratchListener): Promise<void> {
    while (!this.isClosed) {
      const began = Date.now();
      const used = await this.options.measure().catch(() => undefined);
      const tookMs = Date.now() - began;
      if (used) await this.judge(used, listener);
      await pause(Math.max(this.options.everyMs, 4 * tookMs), undefined, { ref: false });
    }
  }

  forget(workerId: string): void {
    this.marks.delete(workerId);
  }

  close(): void {
    this.isClosed = true;
  }

  private async judge(used: ReadonlyMap<string, number>, listener: ScratchListener): Promise<void> {
    const { limitMib } = this.options;
    for (const [workerId, usedMib] of used) {
      const marks = this.marks.get(workerId) ?? { askAtMib: NEARLY_FULL_SHARE * limitMib };
      if (this.isClosed || usedMib < marks.askAtMib) continue;
      const isFull = usedMib > limitMib;
      // Without an answer, as when the database is away, the worker is not stopped yet, and the question is asked again.
      const isLeaving = await listener(workerId, isFull).catch(() => undefined);
      if (isFull) marks.stopAboveMib ??= usedMib + limitMib;
      // What is there may be a cache that the next worker would need as well, so only further growth counts.
      else if (isLeaving === false) marks.askAtMib = usedMib + NEARLY_FULL_SHARE * (limitMib - usedMib);
      this.marks.set(workerId, marks);
      if ((isFull && isLeaving === false) || usedMib > (marks.stopAboveMib ?? Infinity))
        this.options.interrupt(workerId, scratchFull(limitMib));
    }
  }
}
