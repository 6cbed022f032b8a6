import { setTimeout as pause } from 'node:timers/promises';
import type { AttemptWrite, JournalPage, Recorded, StepRecord, WaitOutcome } from '@berthage/contracts';
import type { Workflow } from '../definitions.js';
import { Execution, type Host } from '../execution/execution.js';
import type { Limits } from '../execution/values.js';
import { Outbox } from '../outbox.js';
import { OutputSender } from '../output-sender.js';
import type { SimulatedWaits } from './simulated-waits.js';
import type { TestJournal } from './test-journal.js';

export const LIMITS: Limits = { maxPayloadBytes: 4 * 1024 * 1024, maxPayloadDepth: 200, features: ['waits', 'emit'] };
const TOKEN = 'run_test.1';
const POLL_MS = 2;

export interface Kill {
  name: string;
  moment: 'before_effect' | 'after_effect' | 'after_result';
  occurrence: number;
}

/** Stands in for the worker and the server during one attempt. */
export class TestWorker implements Host {
  readonly limits = LIMITS;
  readonly leavesAtOnce = true;
  readonly outputSender = new OutputSender((writes) => {
    if (!this.wasKilled) for (const entry of writes.flatMap(({ entries }) => entries)) this.journal.emit(entry);
    return Promise.resolve({ pauseMs: 0 });
  });
  /** The attempt ended because the run has nothing open but waits. */
  leftToWait = false;
  private execution: Execution | undefined;
  private readonly outbox = new Outbox(
    (writes) => Promise.resolve(this.record(writes)),
    (error) => this.onFatal(error),
  );
  onEnded: () => void = () => undefined;
  onFatal: (error: unknown) => void = () => undefined;
  private wasKilled = false;

  constructor(
    private readonly journal: TestJournal,
    private readonly waits: SimulatedWaits,
    private readonly startChild: (step: StepRecord) => void,
    private readonly kill?: Kill,
  ) {}

  /** Says whether the worker was killed. */
  async run(runId: string, name: string, workflow: Workflow | undefined, input: string | null): Promise<boolean> {
    const attempt = { token: TOKEN, runId, keyScope: runId, number: 1, workflow: name, input };
    const hasJournal = this.journal.steps.length > 0;
    await new Promise<void>((resolve, reject) => {
      [this.onEnded, this.onFatal] = [resolve, reject];
      this.execution = new Execution({ ...attempt, hasJournal, recordStarts: true }, this, this.outbox);
      void this.execution.run(workflow);
    });
    return this.wasKilled;
  }

  readJournal(): Promise<JournalPage> {
    return Promise.resolve(this.journal.page());
  }

  /** The run is still at work. So no time is skipped, but a wait that is shorter than an open step does end. */
  async awaitOutcomes(_token: string, after: number, signal: AbortSignal): Promise<WaitOutcome[]> {
    const { waits } = this;
    for (let workedMs = 0; waits.decided.length <= after; waits.decide()) {
      const pausedAt = performance.now();
      await pause(POLL_MS, undefined, { signal });
      if (this.execution?.openSteps) workedMs += performance.now() - pausedAt;
      if (waits.nextDeadline <= waits.clock.nowMs + workedMs)
        waits.clock.nowMs = Math.max(waits.clock.nowMs, waits.nextDeadline);
    }
    return waits.decided.slice(after);
  }

  sendWarning(_token: string, warning: string): Promise<void> {
    this.journal.warnings.add(warning);
    return Promise.resolve();
  }

  usageOf(): object {
    return {};
  }

  private record(writes: readonly AttemptWrite[]): Recorded {
    for (const { steps, end } of writes) {
      for (const step of steps) {
        if (this.wasKilled) break;
        this.wasKilled = this.diesAt(step);
        if (!this.wasKilled || this.kill?.moment !== 'after_effect') this.journal.write(step);
        if (step.status === 'waiting') this.waits.begin(step);
        if (step.status === 'waiting' && step.kind === 'child') this.startChild(step);
      }
      this.leftToWait = !this.wasKilled && end?.outcome === 'waiting';
      if (!this.wasKilled && end?.outcome !== 'released' && end?.outcome !== 'waiting') this.journal.end = end;
    }
    return { notices: this.wasKilled ? [{ token: TOKEN, code: 'STALE_ATTEMPT', declined: [] }] : [] };
  }

  private diesAt({ name, index, status }: StepRecord): boolean {
    if (name !== this.kill?.name) return false;
    const earlier = this.journal.steps.filter((step) => step.name === name && step.index < index);
    const statuses = this.kill.moment === 'before_effect' ? ['running'] : ['completed', 'failed'];
    return earlier.length + 1 === this.kill.occurrence && statuses.includes(status);
  }
}
