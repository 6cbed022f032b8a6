import type { AttemptEnd, JournalPage, OutputEntry, StepRecord } from '@berthage/contracts';

export type StoredStep = Omit<StepRecord, 'status'> & {
  status: StepRecord['status'] | 'interrupted' | 'awaiting_check';
  hasEmitted?: boolean;
};

export type RunEnd =
  | Extract<AttemptEnd, { outcome: 'completed' }>
  | { outcome: 'failed'; code: string; message: string; stack?: string | undefined };

/** What the server would keep of one run. */
export class TestJournal {
  end: RunEnd | undefined;
  readonly warnings = new Set<string>();
  readonly output: OutputEntry[] = [];
  private readonly byIndex = new Map<number, StoredStep>();

  get steps(): StoredStep[] {
    return [...this.byIndex.values()].sort((a, b) => a.index - b.index);
  }

  get held(): StoredStep[] {
    return this.steps.filter(({ status }) => status === 'held');
  }

  at(index: number): StoredStep | undefined {
    return this.byIndex.get(index);
  }

  write(step: StepRecord): void {
    this.byIndex.set(step.index, { ...this.byIndex.get(step.index), ...step });
  }

  emit(entry: OutputEntry): void {
    this.output.push(entry);
    const step = this.byIndex.get(entry.index);
    if (step) step.hasEmitted = true;
  }

  settle(step: StoredStep, status: 'completed' | 'failed' | 'unknown_outcome', result?: string): void {
    const position = this.steps.reduce((last, other) => Math.max(last, other.position ?? 0), 0) + 1;
    Object.assign(step, { status, result, position });
  }

  /** As recovery does when a worker has died. */
  settleOpenSteps(): void {
    for (const step of this.steps.filter(({ status }) => status === 'running')) {
      if (step.hasCheck) step.status = 'awaiting_check';
      else if (step.policy === 'unknown_outcome') this.settle(step, 'unknown_outcome');
      else step.status = step.policy === 'hold' ? 'held' : 'interrupted';
    }
  }

  page(): JournalPage {
    const settled = this.steps
      .flatMap(({ position, result = null, ...step }) => (position === undefined ? [] : { ...step, position, result }))
      .sort((a, b) => a.position - b.position);
    const unsettled = this.steps
      .filter(({ position }) => position === undefined)
      .map((step) => (step.status === 'running' ? { ...step, status: 'interrupted' } : step));
    return { settled, unsettled, carried: [], more: false } as JournalPage;
  }
}
