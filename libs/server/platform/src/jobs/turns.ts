/**
 * Runs tasks a few at a time, in the order asked. A key has at most one task running and one waiting, so a busy key
 * takes turns with the rest and cannot crowd them out, and a request that comes in mid-run is not lost.
 */
export class Turns {
  private readonly running = new Map<string, Promise<void>>();
  private readonly waiting = new Map<string, { task: () => Promise<void>; done: (() => void)[] }>();

  constructor(private readonly concurrency: number) {}

  /** Resolves when a run that began after this call has ended. `task` must not reject. */
  take(key: string, task: () => Promise<void>): Promise<void> {
    return new Promise((resolve) => {
      const entry = this.waiting.get(key) ?? { task, done: [] };
      entry.done.push(resolve);
      this.waiting.set(key, entry);
      this.startNext();
    });
  }

  async idle(): Promise<void> {
    while (this.running.size > 0) await Promise.all(this.running.values());
  }

  private startNext(): void {
    for (const [key, { task, done }] of this.waiting) {
      if (this.running.size >= this.concurrency) return;
      if (this.running.has(key)) continue;
      this.waiting.delete(key);
      const run = Promise.resolve()
        .then(task)
        .finally(() => {
          this.running.delete(key);
          for (const resolve of done) resolve();
          this.startNext();
        });
      this.running.set(key, run);
    }
  }
}
