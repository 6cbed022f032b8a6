import { AsyncResource } from 'node:async_hooks';
import type { AttemptEnd, ClaimedAttempt, JournalPage, Notice, WaitOutcome } from '@berthage/contracts';
import { Refusal } from '../connection.js';
import type { Workflow } from '../definitions.js';
import type { EndProcess } from '../faults/exits.js';
import type { Account } from '../memory/account.js';
import type { MemoryMeter } from '../memory/memory-meter.js';
import type { Entry, Outbox } from '../outbox.js';
import type { OutputSender } from '../output-sender.js';
import { createContext } from './context.js';
import { Deliveries } from './deliveries.js';
import { summarize } from './error-record.js';
import { InvalidInput, parseInput } from './input.js';
import { LiveOutput } from './live-output.js';
import { LiveSteps } from './live-steps.js';
import { ownership, runAs } from './ownership.js';
import { type Carried, matchRecorded, Replay, ReplayMismatch, type Unsettled } from './replay.js';
import { StepQueue } from './step-queue.js';
import type { Step, WaitRequest } from './step.js';
import { decode, encodeOutput, type Limits } from './values.js';
import { Waits } from './waits.js';
import { Warnings } from './warnings.js';

/** What an attempt needs of the worker that it runs on. */
export interface Host {
  limits: Limits;
  outputSender: OutputSender;
  memory?: MemoryMeter | undefined;
  /** Makes a run leave its worker for any wait, even one so short that staying would cost less. */
  leavesAtOnce?: boolean;
  readJournal(token: string, after: number): Promise<JournalPage>;
  awaitOutcomes(token: string, after: number, signal: AbortSignal): Promise<WaitOutcome[]>;
  usageOf(execution: Execution): Pick<AttemptEnd, 'peakMemoryMib' | 'runsOnWorker'>;
  /** Puts a warning on the run. It never rejects. */
  sendWarning(token: string, warning: string): Promise<void>;
  onEnded(execution: Execution): void;
  /** The run's code has called `process.exit` or the like. `isOpen` says that the server still counts the attempt as running. */
  onExit?(execution: Execution, end: EndProcess, isOpen: boolean): void;
  /** Asks for the worker to be replaced, because a run's fault may have damaged the process. */
  retire?(): void;
  onFatal(error: unknown): void;
}

/** One attempt at one run: replays its journal, goes on from there, and ends by finishing the run or handing it back. */
export class Execution {
  private readonly deliveries = new Deliveries();
  private readonly live: LiveSteps;
  private readonly queue = new StepQueue(
    () => this.live.count,
    (step) => this.start(step),
  );
  private readonly waits = new Waits({
    awaitOutcomes: (after, signal) => this.host.awaitOutcomes(this.attempt.token, after, signal),
    isBusy: () => this.live.count > 0,
    lastPosition: () => this.deliveries.lastPosition,
    onLeave: (replayMs) => this.end({ outcome: 'waiting', replayMs }),
    onError: (error) => {
      if (error instanceof Refusal) this.notify(error.code === 'STALE_ATTEMPT' ? error.code : 'HAND_OVER');
      else this.host.onFatal(error);
    },
  });
  private readonly warnings: Warnings;
  private liveOutput: LiveOutput | undefined;
  private replay: Replay | undefined;
  private unsettled = new Map<number, Unsettled>();
  private carried = new Map<string, Carried>();
  private called = 0;
  /** Unsafe calls and starts of detached children that have no result yet. The workflow does not end without them, awaited or not. */
  private readonly owed = new Set<Step>();
  /** Once set, no step starts. */
  private isLeaving = false;
  private outcome: AttemptEnd | undefined;
  private endEntry: Entry | undefined;
  hasEnded = false;
  /** The attempt's memory account, which `MemoryMeter` opens when it is first needed. */
  account: Account | undefined;

  constructor(
    readonly attempt: ClaimedAttempt,
    private readonly host: Host,
    private readonly outbox: Outbox,
  ) {
    const { token, runId, recordStarts } = attempt;
    const { limits } = host;
    this.warnings = new Warnings(runId, (warning) => host.sendWarning(token, warning));
    this.live = new LiveSteps({
      token,
      recordStarts,
      limits,
      outbox,
      deliveries: this.deliveries,
      onNotice: (code) => this.notify(code),
      onWarning: (warning) => this.warn(warning),
      onRetryLater: (step, waitMs) => this.beginWait(step, { waitMs }),
      onStepClosed: (step) => {
        this.waits.afterStep(step);
        this.queue.advance();
        this.endIfDone();
      },
      onChildRefused: (step, message) => {
        this.owed.delete(step);
        this.failInstead(message);
      },
    });
  }

  get limits(): Limits {
    return this.host.limits;
  }

  get memory(): MemoryMeter | undefined {
    return this.host.memory;
  }

  /** The live output is created on first use, since most runs emit nothing. */
  get output(): LiveOutput {
    return (this.liveOutput ??= new LiveOutput(this.attempt.token, this.host.limits, this.host.outputSender));
  }

  get canWait(): boolean {
    return this.host.limits.features?.includes('waits') ?? false;
  }

  get openSteps(): number {
    return this.live.count;
  }

  async run(workflow: Workflow | undefined): Promise<void> {
    const { attempt } = this;
    if (workflow === undefined) {
      return this.conclude({
        outcome: 'failed',
        code: 'WORKFLOW_UNKNOWN',
        message: `The deployed code has no workflow ${JSON.stringify(attempt.workflow)}.`,
      });
    }
    this.queue.maxOpenSteps = Math.min(workflow.maxOpenSteps ?? Infinity, attempt.maxOpenSteps ?? Infinity);
    if (attempt.hasJournal) void this.replayJournal();
    const context = createContext(this, this.host.limits, this.deliveries, (step) => this.onCall(step));
    try {
      // The workflow gets an async scope of its own, so that what it sets with `enterWith` does not reach the runs that
      // begin after it.
      const returned: unknown = await new AsyncResource('BerthageRun').runInAsyncScope(() =>
        runAs({ execution: this }, () => {
          const run = (input: unknown): unknown => workflow.run(input as never, context);
          const given = decode(attempt.input);
          return workflow.input ? parseInput(workflow.name, workflow.input, given).then(run) : run(given);
        }),
      );
      const { json: output, warning } = encodeOutput(returned, this.host.limits);
      this.warn(warning);
      const mismatch = this.replay?.mismatchOnReturn(this.called);
      if (mismatch) this.fail(mismatch);
      else this.conclude({ outcome: 'completed', output });
    } catch (error) {
      this.fail(error);
    }
  }

  notify(code: Notice['code']): void {
    this.isLeaving = true;
    if (code !== 'HAND_OVER') this.live.abort();
    if (code === 'STALE_ATTEMPT') this.end(undefined);
    else this.endIfDone();
  }

  warn(warning: string | undefined): void {
    if (!this.hasEnded) this.warnings.add(warning);
  }

  /** Fails the run with an error that its code let escape outside the workflow's own chain of awaits. */
  failByStrayError(headline: string, error: unknown): void {
    const { message, stack } = summarize(error);
    if (this.outcome) this.warn(`${headline}: ${message}`);
    else this.conclude({ outcome: 'failed', code: 'WORKFLOW_ERROR', message: `${headline}: ${message}`, stack });
  }

  /** Stops as if the process had died. The attempt stays open on the server, which blames it when the worker has ended. */
  crash(end: EndProcess): void {
    const wasOpen = !this.hasEnded;
    if (wasOpen) this.stop();
    this.host.onExit?.(this, end, wasOpen);
  }

  /**
   * Called when a step has ignored its timeout for the whole grace. Only ending the process can stop it, which a
   * serverless handler or a test may not do.
   */
  onOverdue({ header, isUnsafe }: Step): void {
    if (this.host.retire === undefined) return;
    console.error(
      `berthage: ${header.name} of ${this.attempt.runId} did not stop at its timeout, so this worker ends.`,
    );
    if (isUnsafe) this.crash(() => ownership.exit(() => process.exit(1)));
    else this.host.retire();
  }

  /**
   * Has the worker replaced after an uncaught exception. This run's safe steps are abandoned and run again elsewhere,
   * since they may be waiting for the callback that threw.
   */
  retireHost(): void {
    this.host.retire?.();
    this.live.abandonSafeSteps();
    this.notify('HAND_OVER');
  }

  private onCall(step: Step): void {
    this.called++;
    if ((step.isUnsafe || step.wait?.child?.detached) && !this.outcome) {
      this.owed.add(step);
      const paid = (): void => {
        this.owed.delete(step);
        this.endIfDone();
      };
      step.promise.then(paid, paid);
    }
    if (this.replay) this.replay.add(step, new AsyncResource('BerthageStep'));
    else this.dispatch(step);
  }

  /** Starts a step, or queues it under `maxOpenSteps`. A wait does not count as an open step, so it never queues. */
  private dispatch(step: Step): void {
    if (step.wait || this.unsettled.get(step.header.index)?.status === 'waiting') this.start(step);
    else this.queue.add(step);
  }

  private start(step: Step): void {
    const recorded = this.unsettled.get(step.header.index);
    const isWanted = !this.outcome || this.owed.has(step);
    // A recorded wait is taken up even if it is not wanted, since outcomes are handed over in order.
    if (this.isLeaving || (!isWanted && recorded?.status !== 'waiting')) return;
    this.unsettled.delete(step.header.index);
    try {
      if (recorded) matchRecorded(step, recorded);
      if (recorded?.tries) step.header.tries = recorded.tries;
      if (recorded?.hasEmitted) step.hasEmitted = true;
      if (recorded?.status === 'waiting') return this.waits.add(step, recorded.dueInMs, false, this.onEndOf(step));
      if (step.wait) return this.beginWait(step, step.wait);
      this.live.start(step, recorded, this.carried.get(step.header.key));
      // A carried outcome is used only once. A later call with the same key is a repeat after an unknown outcome, and
      // has to be made.
      this.carried.delete(step.header.key);
    } catch (error) {
      this.fail(error);
    }
  }

  private beginWait(step: Step, request: WaitRequest): void {
    if (this.hasEnded) return;
    const { waitMs, waitUntilMs, child } = request;
    const dueInMs = child?.detached ? 0 : waitUntilMs === undefined ? waitMs : waitUntilMs - Date.now();
    // In this order, a run that leaves at once sends the wait and its end in one write.
    this.waits.add(step, this.host.leavesAtOnce ? undefined : dueInMs, true, this.onEndOf(step));
    this.live.recordWait(step, request);
  }

  /** A step's next try runs in the async context from which the workflow called it. */
  private onEndOf(step: Step): (outcome: WaitOutcome) => void {
    const tryAgain = step.wait ? undefined : AsyncResource.bind(() => this.queue.add(step));
    return ({ status, result }) => (status === 'due' ? tryAgain?.() : this.live.settleWait(step, status, result));
  }

  private async replayJournal(): Promise<void> {
    const startedAt = performance.now();
    const { token, journal } = this.attempt;
    const readPage = (after: number): Promise<JournalPage> =>
      after === 0 && journal ? Promise.resolve(journal) : this.host.readJournal(token, after);
    this.replay = new Replay(readPage, this.deliveries);
    try {
      const rest = await this.replay.run();
      if (rest === undefined) return;
      this.replay = undefined;
      this.waits.replayMs = performance.now() - startedAt;
      this.unsettled = new Map(rest.unsettled.map((recorded) => [recorded.index, recorded]));
      this.carried = new Map(rest.carried.map((call) => [call.key, call]));
      for (const { step, caller } of rest.waiting) caller.runInAsyncScope(() => this.dispatch(step));
    } catch (error) {
      if (error instanceof ReplayMismatch) this.fail(error);
      else if (error instanceof Refusal && error.code === 'STALE_ATTEMPT') this.notify('STALE_ATTEMPT');
      else this.host.onFatal(error);
    }
  }

  private fail(error: unknown): void {
    const { message, stack } = summarize(error);
    if (error instanceof ReplayMismatch) {
      this.owed.clear();
      return this.conclude({ outcome: 'failed', code: 'REPLAY_MISMATCH', message });
    }
    if (error instanceof InvalidInput) {
      // A server that is too old for waits does not know INVALID_INPUT either.
      const code = this.canWait ? 'INVALID_INPUT' : 'WORKFLOW_ERROR';
      return this.conclude({ outcome: 'failed', code, message: error.message });
    }
    const stepIndex = this.deliveries.stepBehind(error);
    this.conclude({ outcome: 'failed', code: 'WORKFLOW_ERROR', message, stack, stepIndex });
  }

  /** A proxy has refused a write that the run cannot do without. This overrules an end that is still to be committed. */
  private failInstead(message: string): void {
    this.outcome = { outcome: 'failed', code: 'WORKFLOW_ERROR', message };
    if (this.endEntry) this.endEntry.end = this.outcome;
    else this.conclude(this.outcome);
  }

  private conclude(outcome: AttemptEnd): void {
    this.outcome ??= outcome;
    this.live.abandonSafeSteps();
    this.queue.advance();
    this.endIfDone();
  }

  /**
   * Ends the attempt once no step is open. If the run still has to make an unsafe call that cannot start here, it is
   * handed back, even if its workflow has returned.
   */
  private endIfDone(): void {
    if (this.live.count > 0) return;
    if (this.outcome && this.owed.size === 0) this.end(this.outcome);
    else if (this.isLeaving) this.end({ outcome: 'released' });
  }

  private end(end: AttemptEnd | undefined): void {
    if (this.hasEnded) return;
    this.stop();
    if (end === undefined) return this.host.onEnded(this);
    // With `...` in place of `assign`, V8 makes new hidden classes for every run.
    const whole = Object.assign({}, end, this.host.usageOf(this));
    const entry: Entry = (this.endEntry = {
      token: this.attempt.token,
      end: whole,
      committed: () => this.host.onEnded(this),
      shrink: (reason) => {
        if (entry.end !== whole) return false;
        this.failInstead(
          `The ${end.outcome === 'failed' ? 'error' : 'output'} of the run could not be stored. ${reason}`,
        );
        return true;
      },
    });
    if (this.warnings.sending) void this.warnings.sending.then(() => this.outbox.add(entry));
    else this.outbox.add(entry);
  }

  private stop(): void {
    this.hasEnded = this.isLeaving = true;
    this.replay?.stop();
    this.queue.clear();
    this.waits.close();
    this.live.close();
    this.liveOutput?.close();
  }
}
