import type { AttemptEnd, AttemptWrite, Notice, Recorded, StepRecord } from '@berthage/contracts';

const MAX_BATCH_CHARACTERS = 1024 * 1024;
const CHARACTERS_PER_ENTRY = 500;

export interface Entry {
  token: string;
  step?: StepRecord;
  end?: AttemptEnd;
  /** Called after the commit, in the order in which the entries were added. */
  committed: (notice: Notice | undefined) => void;
}

/** Keeps one request in flight, and lets what all the runs report meanwhile form the next. */
export class Outbox {
  private readonly unsent = new Set<Entry>();
  private busy = false;

  constructor(
    private readonly record: (writes: AttemptWrite[]) => Promise<Recorded>,
    private readonly onFatal: (error: unknown) => void,
  ) {}

  add(entry: Entry): void {
    this.unsent.add(entry);
    if (this.busy) return;
    this.busy = true;
    setImmediate(() => void this.flush().catch(this.onFatal));
  }

  /** True if the entry had not left yet, and now never will. */
  withdraw(entry: Entry): boolean {
    return this.unsent.delete(entry);
  }

  private async flush(): Promise<void> {
    const batch: Entry[] = [];
    const writes = new Map<string, AttemptWrite>();
    let characters = 0;
    for (const entry of this.unsent) {
      if (characters > MAX_BATCH_CHARACTERS) break;
      const { token, step, end } = entry;
      const write = writes.get(token) ?? { token, steps: [] };
      if (step) write.steps.push(step);
      if (end) write.end = end;
      writes.set(token, write);
      const ending =
        end?.outcome === 'failed' ? `${end.message}${end.stack ?? ''}` : end?.outcome === 'completed' ? end.output : '';
      characters +=
        CHARACTERS_PER_ENTRY + (step?.input?.length ?? 0) + (step?.result?.length ?? 0) + (ending?.length ?? 0);
      batch.push(entry);
      this.unsent.delete(entry);
    }

    if (batch.length > 0) {
      const { notices } = await this.record([...writes.values()]);
      const byToken = new Map(notices.map((notice) => [notice.token, notice]));
      for (const { token, committed } of batch) committed(byToken.get(token));
      // The runs that were just answered get a turn to report their next step, and so join the next batch.
      setImmediate(() => void this.flush().catch(this.onFatal));
    } else {
      this.busy = false;
    }
  }
}
