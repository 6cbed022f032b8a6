import type { AttemptWrite, JournalPage, Recorded, StepRecord } from '@berthage/contracts';
import type { Workflow } from '../definitions.js';
import { Execution, type Host } from '../execution/execution.js';
import type { Limits } from '../execution/values.js';
import { Outbox } from '../outbox.js';
import type { TestJournal } from './test-journal.js';

export const LIMITS: Limits = { maxPayloadBytes: 4 * 1024 * 1024, maxPayloadDepth: 200 };
const RUN_ID = 'run_test';
const TOKEN = `${RUN_ID}.1`;

interface Kill {
  name: string;
  moment: 'before_effect' | 'after_effect' | 'after_result';
  occurrence: number;
}

/** Stands in for the worker and the server during one attempt. */
export class TestWorker implements Host {
  readonly limits = LIMITS;
  private readonly outbox = new Outbox(
    (writes) => Promise.resolve(this.record(writes)),
    (error) => this.onFatal(error),
  );
  onEnded: () => void = () => undefined;
  onFatal: (error: unknown) => void = () => undefined;
  private wasKilled = false;

  constructor(
    private readonly journal: TestJournal,
    private readonly kill?: Kill,
  ) {}

  /** Says whether the worker was killed. */
  async run(workflow: Workflow, input: string | null): Promise<boolean> {
    const { end, held, steps } = this.journal;
    if (end !== undefined || held.length > 0) return false;
    const attempt = { token: TOKEN, runId: RUN_ID, keyScope: RUN_ID, number: 1, workflow: workflow.name, input };
    await new Promise<void>((resolve, reject) => {
      [this.onEnded, this.onFatal] = [resolve, reject];
      void new Execution({ ...attempt, hasJournal: steps.length > 0, recordStarts: true }, this, this.outbox).run(
        workflow,
      );
    });
    return this.wasKilled;
  }

  readJournal(): Promise<JournalPage> {
    return Promise.resolve(this.journal.page());
  }

  /** Its limits announce no waits, so no run has one. */
  awaitOutcomes(): Promise<never> {
    return Promise.reject(new Error('A test run has no waits.'));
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
      }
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
