import { timedOut } from './outage';

interface Line {
  running: number;
  waiting: Set<() => void>;
}

/** Runs at most `limit` pieces of work at once for each key. The others wait their turn, in order. */
export class KeyedSemaphore {
  private readonly lines = new Map<string, Line>();

  constructor(private readonly limit: number) {}

  isFull(key: string): boolean {
    return this.lines.get(key)?.running === this.limit;
  }

  /** Rejects, with an error that counts as an outage, if its turn has not come within `waitMs`. */
  async run<Result>(key: string, waitMs: number, work: () => Promise<Result>): Promise<Result> {
    const line = this.lines.get(key) ?? { running: 0, waiting: new Set() };
    this.lines.set(key, line);
    if (line.running < this.limit) line.running++;
    else await waitIn(line, waitMs);
    try {
      return await work();
    } finally {
      const [admitNext] = line.waiting;
      if (admitNext) admitNext();
      else if (--line.running === 0) this.lines.delete(key);
    }
  }
}

function waitIn({ waiting }: Line, waitMs: number): Promise<void> {
  return new Promise((resolve, reject) => {
    const admit = (): void => {
      waiting.delete(admit);
      clearTimeout(timer);
      resolve();
    };
    const giveUp = (): void => {
      waiting.delete(admit);
      reject(timedOut('No database connection became free in time'));
    };
    const timer = setTimeout(giveUp, Math.max(0, waitMs));
    waiting.add(admit);
  });
}
