import type { AsyncResource } from 'node:async_hooks';
import type { JournalPage } from '@berthage/contracts';
import type { Deliveries } from './deliveries.js';
import type { Step } from './step.js';

const STALL_MS = 60_000;

type Recorded = JournalPage['settled' | 'unsettled'][number];
export type Unsettled = JournalPage['unsettled'][number];
export type Carried = JournalPage['carried'][number];

/** A step that is not in the journal starts after the replay, but in the async context from which it was called. */
interface Waiting {
  step: Step;
  caller: AsyncResource;
}

export class ReplayMismatch extends Error {
  constructor(index: number, difference: string) {
    super(
      `The workflow did not repeat itself at step ${index}: ${difference}. What it does outside steps must depend only on its input and on its steps' results.`,
    );
  }
}

/** Takes on the recorded key, or throws if this is not the step that was recorded. */
export function matchRecorded({ header }: Step, { index, kind, name, inputHash, key }: Recorded): void {
  if (header.kind !== kind || header.name !== name)
    throw new ReplayMismatch(
      index,
      `the journal has the ${kind} ${name}, and the code called the ${header.kind} ${header.name}`,
    );
  if (header.inputHash !== inputHash) throw new ReplayMismatch(index, `${name} was called with another input`);
  header.key = key;
}

/** Feeds a journal to the workflow, holding one page at a time. Steps that are called meanwhile wait here. */
export class Replay {
  private readonly waiting = new Map<number, Waiting>();
  private page: JournalPage['settled'] = [];
  private onCall = (): void => undefined;
  private isOver = false;

  constructor(
    private readonly readPage: (after: number) => Promise<JournalPage>,
    private readonly deliveries: Deliveries,
  ) {}

  add(step: Step, caller: AsyncResource): void {
    this.waiting.set(step.header.index, { step, caller });
    this.onCall();
  }

  /** Gives the steps that the journal has no result for, and what it knows of those. Undefined if it was stopped. */
  async run(): Promise<{ waiting: Waiting[]; unsettled: Unsettled[]; carried: Carried[] } | undefined> {
    for (;;) {
      const { settled, more, unsettled, carried } = await this.readPage(this.deliveries.lastPosition);
      this.page = settled.reverse();
      for (let entry; (entry = this.page.at(-1)); this.page.pop()) {
        const step = await this.calledStep(entry);
        if (step === undefined) return undefined;
        matchRecorded(step, entry);
        await this.deliveries.deliver(step, entry);
      }
      if (!more) return this.isOver ? undefined : { waiting: [...this.waiting.values()], unsettled, carried };
    }
  }

  /**
   * Checks a workflow that has returned after `called` steps. It gives a mismatch if the journal has more steps than
   * that.
   */
  mismatchOnReturn(called: number): ReplayMismatch | undefined {
    const missed = this.page.findLast(({ index }) => index >= called);
    return (
      missed &&
      new ReplayMismatch(
        missed.index,
        `the journal has the ${missed.kind} ${missed.name}, and the code returned without calling it`,
      )
    );
  }

  stop(): void {
    this.isOver = true;
    this.onCall();
  }

  private async calledStep({ index, kind, name }: Recorded): Promise<Step | undefined> {
    while (!this.isOver && !this.waiting.has(index)) {
      const stalled = await new Promise<boolean>((resolve) => {
        const timer = setTimeout(resolve, STALL_MS, true);
        this.onCall = () => {
          clearTimeout(timer);
          resolve(false);
        };
      });
      // With no step waiting, the workflow is merely slow in its own code. With one, each may be waiting for the other.
      if (stalled && this.waiting.size > 0)
        throw new ReplayMismatch(
          index,
          `the journal has the ${kind} ${name} next, and the code waits for another step instead`,
        );
    }
    const step = this.isOver ? undefined : this.waiting.get(index)?.step;
    this.waiting.delete(index);
    return step;
  }
}
