import { MAX_WAIT_MS, type StepRecord, type WaitOutcome } from '@berthage/contracts';
import { WaitTimeoutError } from '../errors.js';
import type { StoredStep, TestJournal } from './test-journal.js';

interface OpenWait {
  step: StepRecord;
  /** A wait for a child has an infinite deadline. */
  deadline: number;
}

/** Does what the server would: decides how one run's waits end, and in which order. */
export class SimulatedWaits {
  /** The signals that no wait has taken, oldest first. */
  readonly signals = new Set<{ name: string; value: string | null }>();
  readonly open = new Map<number, OpenWait>();
  decided: WaitOutcome[] = [];

  /** A run shares the clock with its descendants. It counts the time that has been skipped. */
  constructor(
    private readonly journal: TestJournal,
    public clock = { nowMs: 0 },
  ) {}

  get nextDeadline(): number {
    return [...this.open.values()].reduce((next, { deadline }) => Math.min(next, deadline), Infinity);
  }

  /** A wait for a signal that states no timeout does not count, though it ends after 366 days. */
  get hasStatedDeadline(): boolean {
    return [...this.open.values()].some(({ step }) => (step.waitMs ?? step.waitUntilMs) !== undefined);
  }

  begin(step: StepRecord): void {
    const { kind, index, waitMs = MAX_WAIT_MS, waitUntilMs } = step;
    const deadline = waitUntilMs === undefined ? this.clock.nowMs + waitMs : waitUntilMs - Date.now();
    this.open.set(index, { step, deadline: kind === 'child' ? Infinity : deadline });
  }

  end(index: number, status: WaitOutcome['status'], result: string | null = null): void {
    if (this.open.delete(index)) this.decided.push({ number: this.decided.length + 1, index, status, result });
  }

  decide(): void {
    for (const signal of this.signals) {
      const taker = [...this.open.values()].find(({ step }) => step.kind === 'signal' && step.name === signal.name);
      if (taker === undefined) continue;
      this.signals.delete(signal);
      this.end(taker.step.index, 'completed', signal.value);
    }
    const due = [...this.open.values()].filter(({ deadline }) => deadline <= this.clock.nowMs);
    for (const { step } of due.sort((a, b) => a.deadline - b.deadline)) {
      if (step.kind === 'signal') {
        const { name, message } = new WaitTimeoutError(step.name);
        this.end(step.index, 'failed', JSON.stringify({ name, message }));
      } else this.end(step.index, step.kind === 'sleep' ? 'completed' : 'due');
    }
  }

  /** Between attempts, journals the outcomes that no worker has. Says whether there were any. */
  settleDecided(): boolean {
    this.decide();
    // A step that waits for yet another try is open again, and its earlier outcome is spent.
    const unrecorded = this.decided.flatMap((outcome): [StoredStep, WaitOutcome][] => {
      const step = this.journal.at(outcome.index);
      return step?.status === 'waiting' && !this.open.has(outcome.index) ? [[step, outcome]] : [];
    });
    this.decided = [];
    for (const [step, { status, result }] of unrecorded) {
      if (status === 'due') step.status = 'interrupted';
      else this.journal.settle(step, status, result ?? undefined);
    }
    return unrecorded.length > 0;
  }
}
