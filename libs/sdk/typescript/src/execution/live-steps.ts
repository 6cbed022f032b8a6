import type { Notice, StepRecord } from '@berthage/contracts';
import type { Entry, Outbox } from '../outbox.js';
import type { Deliveries } from './deliveries.js';
import { encodeError } from './error-record.js';
import type { Carried, Unsettled } from './replay.js';
import { RetryLater, type Step, type WaitRequest } from './step.js';
import { encodeValue, type Limits } from './values.js';

type Report = Pick<StepRecord, 'status' | 'result' | 'byCheck' | 'input' | 'durationMs'> & WaitRequest;

/** Nothing is gained by leaving out an input or a result that is shorter than this. */
const SHORT_PAYLOAD_LENGTH = 2000;

export interface LiveStepsSetup {
  token: string;
  /** Commit even a safe step's start before it runs, so that a death can be traced to it. */
  recordStarts: boolean;
  limits: Limits;
  outbox: Outbox;
  deliveries: Deliveries;
  onNotice: (code: Notice['code']) => void;
  onWarning: (warning: string | undefined) => void;
  onRetryLater: (step: Step, delayMs: number) => void;
  onStepClosed: (step: Step) => void;
  onChildRefused: (step: Step, message: string) => void;
}

/** Runs the steps that have no recorded result, and commits each result before the workflow sees it. */
export class LiveSteps {
  private readonly open = new Set<Step>();
  private lastPosition = 0;
  private isClosed = false;

  constructor(private readonly setup: LiveStepsSetup) {}

  get count(): number {
    return this.open.size;
  }

  start(step: Step, recorded: Unsettled | undefined, carried: Carried | undefined): void {
    this.open.add(step);
    const work = carried
      ? this.settle(step, { status: carried.status, result: carried.result ?? undefined, input: step.input })
      : this.perform(step, recorded);
    this.closeAfter(step, work);
  }

  /**
   * Records the start of a wait, which does not count as an open step. The commit is not awaited, since the wait's
   * outcome can only come after it.
   */
  recordWait(step: Step, request: WaitRequest): void {
    this.report(step, { status: 'waiting', input: step.input, ...request });
  }

  /** Records the outcome of a wait, at the next position in the journal. */
  settleWait(step: Step, status: 'completed' | 'failed', result: string | null): void {
    this.open.add(step);
    this.closeAfter(step, this.settle(step, { status, result: result ?? undefined }));
  }

  abort(): void {
    for (const step of this.open) step.abort();
  }

  /** Stops waiting for the open safe steps, and records no result for them. If the run goes on, they run again. */
  abandonSafeSteps(): void {
    for (const step of this.open) {
      if (step.isUnsafe) continue;
      step.abort();
      this.open.delete(step);
    }
  }

  /** After the attempt's end, nothing more is written. */
  close(): void {
    this.isClosed = true;
    this.abort();
  }

  private closeAfter(step: Step, work: Promise<void>): void {
    void work.finally(() => {
      this.open.delete(step);
      this.setup.onStepClosed(step);
    });
  }

  private async perform(step: Step, recorded: Unsettled | undefined): Promise<void> {
    if (recorded?.status === 'awaiting_check') {
      const confirmed = await step.check();
      if (confirmed) return this.settle(step, { ...this.outcomeOf(step, confirmed.result), byCheck: true });
      if (step.wasAborted) return;
    }
    // It is the policy that the call was made under that counts, whatever the code says now.
    if (recorded && recorded.status !== 'interrupted' && recorded.policy !== 'idempotent_retry') {
      step.header.policy = recorded.policy;
      return this.leaveUnrepeated(step);
    }

    const start = this.report(step, { status: 'running', input: step.input });
    if (step.isUnsafe || step.header.hasCheck || this.setup.recordStarts) {
      const notice = await start.committed;
      // A step that races this call, such as a timer, must not win only because the call has to move to another worker.
      if (notice?.declined.includes(step.header.index)) return this.abandonSafeSteps();
      if (step.wasAborted) return;
    }

    const startedAt = Date.now();
    let outcome: Report;
    try {
      outcome = this.outcomeOf(step, await step.run(start.committed));
    } catch (error) {
      if (error instanceof RetryLater) {
        this.setup.outbox.withdraw(start.entry);
        return this.open.has(step) ? this.setup.onRetryLater(step, error.delayMs) : undefined;
      }
      // An abort is no answer from the tool: a safe step can run again, and an unsafe one may have taken effect.
      if (step.wasAborted) return step.isUnsafe ? this.leaveUnrepeated(step) : undefined;
      if (step.hasTimedOut) return this.settleTimedOut(step);
      outcome = { status: 'failed', result: encodeError(error, this.setup.limits.maxPayloadBytes) };
    }
    // If the step ended before its start was sent, the start and the end go out as one write.
    if (this.setup.outbox.withdraw(start.entry)) {
      outcome.input = step.input;
      outcome.durationMs = Math.max(0, Date.now() - startedAt);
    }
    await this.settle(step, outcome);
  }

  private outcomeOf({ header }: Step, value: unknown): Report {
    try {
      const { json, warning } = encodeValue(`The result of ${header.name}`, value, this.setup.limits);
      this.setup.onWarning(warning);
      return { status: 'completed', result: json };
    } catch (error) {
      // `tookEffect` keeps a retry of the run from taking this for a call that failed, and making it again.
      return {
        status: 'failed',
        result: encodeError(Object.assign(error as Error, { tookEffect: true }), this.setup.limits.maxPayloadBytes),
      };
    }
  }

  private async settleTimedOut(step: Step): Promise<void> {
    const confirmed = await step.check();
    if (!confirmed) return this.leaveUnrepeated(step);
    return this.settle(step, { ...this.outcomeOf(step, confirmed.result), byCheck: true });
  }

  private async leaveUnrepeated(step: Step): Promise<void> {
    if (step.header.policy !== 'hold') return this.settle(step, { status: 'unknown_outcome' });
    this.setup.onNotice('HAND_OVER');
    await this.report(step, { status: 'held' }).committed;
  }

  private async settle(step: Step, report: Report): Promise<void> {
    if (!this.open.has(step)) return;
    step.isSettled = true;
    const position = (this.lastPosition = Math.max(this.lastPosition, this.setup.deliveries.lastPosition) + 1);
    const { entry, committed } = this.report(step, Object.assign(report, { position }));
    const notice = await committed;
    if (this.isClosed || (notice && notice.code !== 'HAND_OVER')) return;
    // The workflow gets what was stored, which `shrink` may have changed.
    const { status, result } = entry.step ?? report;
    await this.setup.deliveries.deliver(step, { position, status: status as 'completed', result });
  }

  /**
   * A proxy has refused the record as too large. A result is replaced by that error. A tool's input is stored only for
   * people to read, so the call does without it. A child run cannot start without its input.
   */
  private shrink(step: Step, entry: Entry, reason: string): boolean {
    const { input = '', result = '', name, kind, status } = entry.step ?? {};
    if (entry.step === undefined || Math.max(input.length, result.length) < SHORT_PAYLOAD_LENGTH) return false;
    if (result.length >= input.length) {
      const error = {
        tookEffect: status === 'completed' || undefined,
        name: 'RangeError',
        message: `The result of ${name} could not be stored. ${reason}`,
        code: 'PAYLOAD_TOO_LARGE',
      };
      entry.step = { ...entry.step, status: 'failed', result: JSON.stringify(error), byCheck: undefined };
    } else if (kind === 'child' && status === 'waiting') {
      entry.step = undefined;
      this.setup.onChildRefused(step, `The child run ${name} could not be started. ${reason}`);
    } else {
      entry.step = { ...entry.step, input: undefined };
      this.setup.onWarning(`The input of ${name} was not stored. ${reason}`);
    }
    return true;
  }

  private report(
    step: Step,
    fields: Report & { position?: number },
  ): { entry: Entry; committed: Promise<Notice | undefined> } {
    const { token, outbox, onNotice } = this.setup;
    const entry: Entry = {
      token,
      step: Object.assign({}, step.header, fields),
      committed: () => undefined,
      shrink: (reason) => this.shrink(step, entry, reason),
    };
    if (this.isClosed) return { entry, committed: Promise.resolve(undefined) };
    const committed = new Promise<Notice | undefined>((resolve) => {
      entry.committed = (notice) => {
        if (notice) onNotice(notice.code);
        resolve(notice);
      };
    });
    outbox.add(entry);
    return { entry, committed };
  }
}
