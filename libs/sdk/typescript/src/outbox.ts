import type { AttemptEnd, AttemptWrite, Notice, Recorded, StepRecord } from '@berthage/contracts';
import { isTooLarge } from './proxy-error.js';

const MAX_BATCH_CHARACTERS = 1024 * 1024;
const CHARACTERS_PER_ENTRY = 500;

export interface Entry {
  token: string;
  step?: StepRecord;
  end?: AttemptEnd;
  /** Called after the commit, in the order in which the entries were added. */
  committed: (notice: Notice | undefined) => void;
  /** Called when a proxy has refused this entry alone as too large. It makes the entry smaller, or answers false. */
  shrink: (reason: string) => boolean;
}

/** Keeps one request in flight, and lets what all the runs report meanwhile form the next. */
export class Outbox {
  private unsent = new Set<Entry>();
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
    let characters = 0;
    for (const entry of this.unsent) {
      if (characters > MAX_BATCH_CHARACTERS) break;
      const { step, end } = entry;
      const ending =
        end?.outcome === 'failed' ? `${end.message}${end.stack ?? ''}` : end?.outcome === 'completed' ? end.output : '';
      characters +=
        CHARACTERS_PER_ENTRY + (step?.input?.length ?? 0) + (step?.result?.length ?? 0) + (ending?.length ?? 0);
      batch.push(entry);
      this.unsent.delete(entry);
    }
    // A set that lasts would keep its past entries from being collected early, as `ArraySet` explains.
    if (this.unsent.size === 0) this.unsent = new Set();

    if (batch.length > 0) {
      await this.commit(batch);
      // The runs that were just answered get a turn to report their next step, and so join the next batch.
      setImmediate(() => void this.flush().catch(this.onFatal));
    } else {
      this.busy = false;
    }
  }

  /** One run's large entry must not hold up the others, so a batch that a proxy refuses is sent in halves. */
  private async commit(batch: readonly Entry[]): Promise<void> {
    let notices: Notice[];
    try {
      ({ notices } = await this.record(writesOf(batch)));
    } catch (error) {
      if (!isTooLarge(error) || (batch.length === 1 && !batch[0]?.shrink(error.message))) throw error;
      const middle = Math.ceil(batch.length / 2);
      await this.commit(batch.slice(0, middle));
      if (middle < batch.length) await this.commit(batch.slice(middle));
      return;
    }
    const byToken = new Map(notices.map((notice) => [notice.token, notice]));
    for (const { token, committed } of batch) committed(byToken.get(token));
  }
}

function writesOf(batch: readonly Entry[]): AttemptWrite[] {
  const writes = new Map<string, AttemptWrite>();
  for (const { token, step, end } of batch) {
    const write = writes.get(token) ?? { token, steps: [] };
    if (step) write.steps.push(step);
    if (end) write.end = end;
    writes.set(token, write);
  }
  return [...writes.values()];
}
