import { setTimeout as pause } from 'node:timers/promises';
import { KeyedSemaphore } from './keyed-semaphore';
import { isLockBusy } from './outage';

/** How long a statement may wait for a lock inside PostgreSQL, where it holds a connection and its earlier locks. */
export const LOCK_TIMEOUT_MS = 100;

export interface Retrying {
  /** Whose work it is, usually a project's id. */
  owner: string;
  deadline: number;
  /** Called before each wait, for a turn or for a lock. */
  onWait?: () => void;
}

/**
 * Waits for locks outside the database. Work that finds a lock taken is rolled back after `LOCK_TIMEOUT_MS`, and is tried
 * again here until its deadline. Each owner has only a few tries under way at once. So a hundred requests for a locked
 * project take turns on those few connections, and leave all the others free.
 */
export class LockRetries {
  private readonly turns: KeyedSemaphore;

  constructor(triesPerOwner: number) {
    this.turns = new KeyedSemaphore(triesPerOwner);
  }

  async run<Result>(work: () => Promise<Result>, { owner, deadline, onWait }: Retrying): Promise<Result> {
    for (let tries = 1; ; tries++) {
      if (this.turns.isFull(owner)) onWait?.();
      const done = await this.turns.run(owner, deadline - Date.now(), async () => {
        try {
          return { result: await work() };
        } catch (error) {
          if (!isLockBusy(error) || Date.now() >= deadline) throw error;
          onWait?.();
          // The pause is random, so that two transactions that each hold what the other needs do not meet again.
          if (tries > 1) await pause(Math.random() * 2 * LOCK_TIMEOUT_MS);
          return undefined;
        }
      });
      if (done) return done.result;
    }
  }

  /** For work that has no known owner. It starts at once, and takes turns only after it has met a lock. */
  runUnowned<Result>(work: () => Promise<Result>, timeoutMs: number): Promise<Result> {
    const deadline = Date.now() + timeoutMs;
    return work().catch((error: unknown) => {
      if (!isLockBusy(error) || Date.now() >= deadline) throw error;
      return this.run(work, { owner: '', deadline });
    });
  }
}
