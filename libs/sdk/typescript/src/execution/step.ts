import type { ChildProcess } from 'node:child_process';
import { hash } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';
import type { StepRecord } from '@berthage/contracts';
import type { Call, StepOptions } from '../definitions.js';
import { ChildProcesses } from '../faults/child-processes.js';
import type { Account } from '../memory/account.js';
import type { Execution } from './execution.js';
import { ownership, runAs } from './ownership.js';
import { StepTimeout, stepTimeoutMs, watchTimeout } from './step-timeout.js';
import { encode } from './values.js';
import { WaitPromise } from './wait-promise.js';

const DEFAULT_RETRY_DELAY_MS = 1000;
const MAX_RETRY_DELAY_MS = 60_000;
/** A longer delay between two tries becomes a wait, for which the run can leave its worker. */
const MAX_PAUSE_MS = 1000;

const STEP = Symbol('step');
/**
 * All calls share this getter. V8 keeps an object literal's own getter until its next full garbage collection, and with it
 * the step and its whole run. The property is the call's own, so that a copy made with `...` has the signal too.
 */
const SIGNAL_OF_CALL = {
  enumerable: true,
  configurable: true,
  get(this: { [STEP]: Step }): AbortSignal {
    return this[STEP].signal;
  },
};

export type StepHeader = Pick<
  StepRecord,
  'index' | 'kind' | 'name' | 'inputHash' | 'key' | 'policy' | 'hasCheck' | 'calledAfter' | 'tries'
>;

export type WaitRequest = Pick<StepRecord, 'waitMs' | 'waitUntilMs' | 'child'>;

export interface StepWork extends StepOptions {
  /** Set for a wait, which runs no code. */
  wait?: WaitRequest;
  run: (call: Call) => unknown;
  check?: ((call: Call) => unknown) | undefined;
}

/** A try has failed, and the next is so far off that the step waits for it. */
export class RetryLater extends Error {
  constructor(readonly delayMs: number) {
    super('The step waits for its next try.');
  }
}

export function hashOf(text: string): string {
  return hash('sha256', text).slice(0, 32);
}

/** One call of a method of `ctx`, from when the workflow makes it until its result reaches the workflow. */
export class Step {
  readonly promise: Promise<unknown>;
  resolve!: (value: unknown) => void;
  reject!: (error: unknown) => void;
  private abortController: AbortController | undefined;
  private processes: ChildProcesses | undefined;
  /** Its function has been called, and has not ended. */
  isRunning = false;
  /** Its outcome is known, so there is nothing left to abort. */
  isSettled = false;
  /** An unsafe call was cut off by its timeout, and its code has stopped. */
  hasTimedOut = false;
  /** Whether followers have chunks of this step, which a reset has to take back before it runs again. */
  hasEmitted = false;
  /** The try that is running, and the commit of the step's start. */
  private emitting: { tryNumber: number; start: Promise<unknown> } | undefined;
  private mustFlush = false;
  /**
   * The step's memory account, which `MemoryMeter` sets. Keeping these in a WeakMap instead would make each step
   * outlive two garbage collections, and double their cost.
   */
  account: Account | undefined;

  constructor(
    private readonly execution: Execution,
    readonly header: StepHeader,
    readonly input: string | undefined,
    private readonly work: StepWork,
  ) {
    const Kind = work.wait ? WaitPromise : Promise<unknown>;
    this.promise = new Kind((resolve, reject) => ([this.resolve, this.reject] = [resolve, reject]));
    // A workflow may await a step long after it has failed, which must not end the process as an unhandled rejection.
    void Promise.prototype.then.call(this.promise, undefined, () => undefined);
  }

  /** The name of the step of this run whose function the caller is inside. */
  static enclosing(execution: Execution): string | undefined {
    const step = ownership.getStore()?.step;
    return step?.execution === execution && step.isRunning ? step.header.name : undefined;
  }

  get isUnsafe(): boolean {
    return this.header.policy === 'unknown_outcome' || this.header.policy === 'hold';
  }

  get wait(): WaitRequest | undefined {
    return this.work.wait;
  }

  /**
   * Whether the workflow has awaited this step. That is tracked only for waits, so any other step counts as awaited.
   */
  get isAwaited(): boolean {
    return !(this.promise instanceof WaitPromise) || this.promise.isAwaited;
  }

  /** It is made on first use, since most steps never ask for it. */
  get signal(): AbortSignal {
    return (this.abortController ??= new AbortController()).signal;
  }

  get wasAborted(): boolean {
    return this.abortController?.signal.aborted ?? false;
  }

  abort(): void {
    if (this.isSettled || this.wasAborted) return;
    // The step's processes are ended first, while they still have the parents by which they are found.
    this.processes?.terminate();
    // The signal's listeners are the step's own code, whoever asks for the abort.
    ownership.run({ execution: this.execution, step: this }, () =>
      (this.abortController ??= new AbortController()).abort(),
    );
  }

  /** Takes note of a process that the step is about to start. After an abort, that gets a moment to clean up. */
  adopt(child: ChildProcess): void {
    (this.processes ??= new ChildProcesses()).add(child);
    this.execution.memory?.expectChild(this.execution, this, this.processes.id, false);
    if (this.wasAborted) this.processes.killSoon();
  }

  /** Makes a blocking call, such as `execSync`, and takes note of the processes that it leaves. */
  adoptStartedBy(call: () => unknown): unknown {
    this.processes ??= new ChildProcesses();
    this.execution.memory?.expectChild(this.execution, this, this.processes.id, true);
    return this.processes.markDuring(call);
  }

  /** Settles only when the server has what the step emitted, so that its chunks precede its end. */
  async run(start: Promise<unknown>): Promise<unknown> {
    const { maxAttempts = 1, delayMs = DEFAULT_RETRY_DELAY_MS } = this.work.retry ?? {};
    const timeoutMs = stepTimeoutMs(this.header.name, this.work.timeout);
    try {
      for (let tryNumber = (this.header.tries ?? 0) + 1; ; tryNumber++) {
        const call = this.callFor(tryNumber);
        this.emitting = { tryNumber, start };
        this.resetOutput();
        try {
          return await (timeoutMs === undefined ? this.inside(this.work.run, call) : this.tryWithin(timeoutMs, call));
        } catch (error) {
          this.emitting = undefined;
          if (!(tryNumber < maxAttempts) || this.wasAborted || this.hasTimedOut) throw error;
          const pauseMs = Math.min(MAX_RETRY_DELAY_MS, delayMs * 2 ** (tryNumber - 1));
          if (pauseMs > MAX_PAUSE_MS) this.waitForNextTry(pauseMs, tryNumber);
          await pause(pauseMs, undefined, { signal: call.signal });
        }
      }
    } finally {
      this.emitting = undefined;
      if (this.mustFlush) await this.execution.output.flush();
    }
  }

  /** Tells followers to drop what the step has emitted so far. */
  resetOutput(): void {
    if (!this.hasEmitted || !this.emitting || this.wasAborted) return;
    this.hasEmitted = false;
    if (this.execution.output.add({ index: this.header.index }, this.emitting.start)) this.mustFlush = true;
  }

  /** Throws what turns the delay into a wait. On a server without waits it returns, and the caller has to pause. */
  waitForNextTry(delayMs: number, tries: number): void {
    if (!this.execution.canWait) return;
    this.header.tries = tries;
    throw new RetryLater(Math.ceil(delayMs));
  }

  /**
   * Runs the tool's `check`, and gives the result if it confirms the call. A check that throws has confirmed nothing.
   */
  async check(): Promise<{ result: unknown } | undefined> {
    try {
      const answer = this.work.check && (await this.inside(this.work.check, this.callFor(1)));
      return typeof answer === 'object' && answer !== null && 'result' in answer ? answer : undefined;
    } catch (error) {
      console.error(`berthage: the check of ${this.header.name} failed, so its recovery policy applies:`, error);
      return undefined;
    }
  }

  private async tryWithin(timeoutMs: number, call: Call): Promise<unknown> {
    const { execution, header, isUnsafe } = this;
    const timeout = new StepTimeout(`The ${header.kind} ${header.name} timed out after ${timeoutMs} ms.`);
    const expiry = new AbortController();
    let giveUp: (error: Error) => void;
    const overdue = new Promise<never>((_, reject) => (giveUp = reject));
    const startedAt = performance.now();
    const stopWatching = watchTimeout(
      timeoutMs,
      execution.limits.cancelGraceMs,
      () => {
        this.processes?.terminate();
        // The next try's processes must not be ended with these.
        this.processes = undefined;
        ownership.run({ execution, step: this }, () => expiry.abort(timeout));
      },
      () => {
        execution.onOverdue(this);
        if (!isUnsafe) giveUp(timeout);
      },
    );
    try {
      const signal = AbortSignal.any([call.signal, expiry.signal]);
      const value = await Promise.race([this.inside(this.work.run, { ...call, signal }), overdue]);
      // A late answer still says what became of an unsafe call. Code that blocks can be late before the timer fires.
      if (isUnsafe || (!expiry.signal.aborted && performance.now() - startedAt <= timeoutMs)) return value;
    } catch (error) {
      if (!expiry.signal.aborted) throw error;
    } finally {
      stopWatching();
    }
    this.hasTimedOut = isUnsafe;
    throw timeout;
  }

  private async inside(work: (call: Call) => unknown, call: Call): Promise<unknown> {
    this.isRunning = true;
    const { execution } = this;
    try {
      return await runAs({ execution, step: this }, () => work(call));
    } finally {
      execution.memory?.endStep(this);
      this.isRunning = false;
    }
  }

  /**
   * Sends a chunk of live output. A timer or a stream that outlives its try may still call this, and is then ignored.
   */
  private emit(tryNumber: number, value: unknown): void {
    const { emitting, execution, header } = this;
    if (emitting?.tryNumber !== tryNumber || this.wasAborted) return;
    const json = encode(`A chunk of ${header.name}`, value, execution.limits) ?? 'null';
    if (execution.output.add({ index: header.index, value: json }, emitting.start))
      this.hasEmitted = this.mustFlush = true;
  }

  private callFor(tryNumber: number): Call {
    const call = {
      idempotencyKey: this.header.key,
      runId: this.execution.attempt.runId,
      tryNumber,
      emit: (value: unknown) => this.emit(tryNumber, value),
    };
    Object.defineProperty(call, STEP, { value: this });
    return Object.defineProperty(call, 'signal', SIGNAL_OF_CALL) as Call;
  }
}
