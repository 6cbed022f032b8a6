import type { AttemptEnd, ClaimedAttempt, JournalPage, Notice } from '@berthage/contracts';
import { Refusal } from '../connection.js';
import type { Context, Workflow } from '../definitions.js';
import type { Outbox } from '../outbox.js';
import { Deliveries } from './deliveries.js';
import { LiveSteps } from './live-steps.js';
import { matchRecorded, Replay, ReplayMismatch, type Unsettled } from './replay.js';
import { hashOf, Step, type StepHeader, type StepWork } from './step.js';
import { checkName, decode, describe, encode, type Limits } from './values.js';

/** What an attempt needs of the worker that it runs on. */
export interface Host {
  limits: Limits;
  outbox: Outbox;
  readJournal(token: string, after: number): Promise<JournalPage>;
  usageOf(execution: Execution): Pick<AttemptEnd, 'peakMemoryMib' | 'runsOnWorker'>;
  onEnded(execution: Execution): void;
  onFatal(error: unknown): void;
}

/** One attempt at one run: replays its journal, goes on from there, and ends by finishing the run or handing it back. */
export class Execution {
  private readonly deliveries = new Deliveries();
  private readonly live: LiveSteps;
  private replay: Replay | undefined;
  private unsettled = new Map<number, Unsettled>();
  private called = 0;
  /** Once either is set, no step starts. */
  private isLeaving = false;
  private outcome: AttemptEnd | undefined;
  private hasEnded = false;

  constructor(
    readonly attempt: ClaimedAttempt,
    private readonly host: Host,
  ) {
    const { token, recordStarts } = attempt;
    const { limits, outbox } = host;
    this.live = new LiveSteps({
      token,
      recordStarts,
      limits,
      outbox,
      deliveries: this.deliveries,
      onNotice: (code) => this.notify(code),
      onStepClosed: () => this.endIfDone(),
    });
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
    if (attempt.hasJournal) void this.replayJournal();
    try {
      const output = encode(
        'The output of the run',
        await workflow.run(decode(attempt.input) as never, this.context()),
        this.host.limits,
      );
      const mismatch = this.replay?.mismatchOnReturn(this.called);
      if (mismatch) this.fail(mismatch);
      else this.conclude({ outcome: 'completed', output });
    } catch (error) {
      this.fail(error);
    }
  }

  notify(code: Notice['code']): void {
    this.isLeaving = true;
    if (code !== 'HAND_OVER') for (const step of this.live.openSteps) step.abort();
    if (code === 'STALE_ATTEMPT') this.end(undefined);
    else this.endIfDone();
  }

  private context(): Context {
    return {
      runId: this.attempt.runId,
      step: (name, run, options) => this.call('step', name, null, undefined, { ...options, run }),
      call: (tool, input) => {
        const { name, recoveryPolicy, retry, run, check } = tool;
        return this.call('tool', name, recoveryPolicy, input, {
          retry,
          run: (call) => run(input, call),
          check: check && ((call) => check(input, call)),
        });
      },
    };
  }

  private call(
    kind: StepHeader['kind'],
    name: string,
    policy: StepHeader['policy'],
    value: unknown,
    work: StepWork,
  ): Promise<never> {
    const { runId, keyScope } = this.attempt;
    let input;
    try {
      const enclosing = Step.enclosing(runId);
      if (enclosing !== undefined)
        throw new Error(
          `ctx was used inside ${enclosing}. Steps and tools cannot be nested: call them from the workflow.`,
        );
      checkName(kind, name);
      input = encode(`The input of ${name}`, value, this.host.limits);
    } catch (error) {
      return Promise.reject(error as Error);
    }

    const index = this.called++;
    const inputHash = kind === 'tool' ? hashOf(input ?? '') : null;
    // The name and input are part of the key, so that a retry which takes another path never reuses one for another call.
    const key =
      this.deliveries.borrowKey(name, inputHash) ??
      `${keyScope}-${index}-${hashOf(`${name}\n${inputHash ?? ''}`).slice(0, 8)}`;
    const header = {
      index,
      kind,
      name,
      inputHash,
      key,
      policy,
      hasCheck: work.check !== undefined,
      calledAfter: this.deliveries.lastPosition,
    };
    const step = new Step(runId, header, input, work);
    if (this.replay) this.replay.add(step);
    else this.start(step);
    return step.promise as Promise<never>;
  }

  private start(step: Step): void {
    if (this.isLeaving || this.outcome) return;
    const recorded = this.unsettled.get(step.header.index);
    try {
      if (recorded) matchRecorded(step, recorded);
      this.live.start(step, recorded);
    } catch (error) {
      this.fail(error);
    }
  }

  private async replayJournal(): Promise<void> {
    this.replay = new Replay((after) => this.host.readJournal(this.attempt.token, after), this.deliveries);
    try {
      const rest = await this.replay.run();
      if (rest === undefined) return;
      this.replay = undefined;
      this.unsettled = new Map(rest.unsettled.map((recorded) => [recorded.index, recorded]));
      for (const step of rest.waiting) this.start(step);
    } catch (error) {
      if (error instanceof ReplayMismatch) this.fail(error);
      else if (error instanceof Refusal && error.code === 'STALE_ATTEMPT') this.notify('STALE_ATTEMPT');
      else this.host.onFatal(error);
    }
  }

  private fail(error: unknown): void {
    const { name, message, stack } = describe(error);
    if (error instanceof ReplayMismatch) return this.conclude({ outcome: 'failed', code: 'REPLAY_MISMATCH', message });
    const stepIndex = this.deliveries.stepBehind(error);
    this.conclude({
      outcome: 'failed',
      code: 'WORKFLOW_ERROR',
      message: name === 'Error' ? message : `${name}: ${message}`,
      stack,
      stepIndex,
    });
  }

  private conclude(outcome: AttemptEnd): void {
    this.outcome ??= outcome;
    this.endIfDone();
  }

  /** A run with an outcome waits only for unsafe calls, whose results must not be lost. One that is leaving waits for every open step. */
  private endIfDone(): void {
    const open = this.outcome || this.isLeaving ? this.live.openSteps : undefined;
    if (open === undefined) return;
    if (this.outcome ? !open.some((step) => step.isUnsafe) : open.length === 0)
      this.end(this.outcome ?? { outcome: 'released' });
  }

  private end(end: AttemptEnd | undefined): void {
    if (this.hasEnded) return;
    this.hasEnded = this.isLeaving = true;
    this.replay?.stop();
    this.live.close();
    if (end === undefined) return this.host.onEnded(this);
    this.host.outbox.add({
      token: this.attempt.token,
      end: { ...end, ...this.host.usageOf(this) },
      committed: () => this.host.onEnded(this),
    });
  }
}
