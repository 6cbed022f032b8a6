import { AsyncLocalStorage } from 'node:async_hooks';
import { createHash } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';
import type { StepRecord } from '@berthage/contracts';
import type { Call, StepOptions } from '../definitions.js';

const DEFAULT_RETRY_DELAY_MS = 1000;
const MAX_RETRY_DELAY_MS = 60_000;

const runningStep = new AsyncLocalStorage<Step>();

export type StepHeader = Pick<
  StepRecord,
  'index' | 'kind' | 'name' | 'inputHash' | 'key' | 'policy' | 'hasCheck' | 'calledAfter'
>;

export interface StepWork extends StepOptions {
  run: (call: Call) => unknown;
  check?: ((call: Call) => unknown) | undefined;
}

export function hashOf(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 32);
}

/** One call of `ctx.step` or `ctx.call`, from when the workflow makes it until its result reaches the workflow. */
export class Step {
  readonly promise: Promise<unknown>;
  resolve!: (value: unknown) => void;
  reject!: (error: unknown) => void;
  private abortion: AbortController | undefined;
  private isRunning = false;
  /** Its outcome is known, so there is nothing left to abort. */
  isSettled = false;

  constructor(
    readonly runId: string,
    readonly header: StepHeader,
    readonly input: string | undefined,
    private readonly work: StepWork,
  ) {
    this.promise = new Promise((resolve, reject) => ([this.resolve, this.reject] = [resolve, reject]));
    // A workflow may await a step long after it has failed, which must not end the process as an unhandled rejection.
    this.promise.catch(() => undefined);
  }

  /** The name of the step of this run whose function the caller is inside. */
  static enclosing(runId: string): string | undefined {
    const step = runningStep.getStore();
    return step?.runId === runId && step.isRunning ? step.header.name : undefined;
  }

  get isUnsafe(): boolean {
    return this.header.policy === 'unknown_outcome' || this.header.policy === 'hold';
  }

  get wasAborted(): boolean {
    return this.abortion?.signal.aborted ?? false;
  }

  abort(): void {
    if (!this.isSettled) (this.abortion ??= new AbortController()).abort();
  }

  async run(): Promise<unknown> {
    const { maxAttempts = 1, delayMs = DEFAULT_RETRY_DELAY_MS } = this.work.retry ?? {};
    for (let tryNumber = 1; ; tryNumber++) {
      const call = this.callFor(tryNumber);
      try {
        return await this.inside(this.work.run, call);
      } catch (error) {
        if (!(tryNumber < maxAttempts) || this.wasAborted) throw error;
        await pause(Math.min(MAX_RETRY_DELAY_MS, delayMs * 2 ** (tryNumber - 1)), undefined, { signal: call.signal });
      }
    }
  }

  /** A check can only confirm. One that throws has confirmed nothing. */
  async check(): Promise<{ result: unknown } | undefined> {
    try {
      const answer = this.work.check && (await this.inside(this.work.check, this.callFor(1)));
      return typeof answer === 'object' && answer !== null && 'result' in answer ? answer : undefined;
    } catch (error) {
      console.error(`berthage: the check of ${this.header.name} failed, so its recovery policy applies:`, error);
      return undefined;
    }
  }

  private async inside(work: (call: Call) => unknown, call: Call): Promise<unknown> {
    this.isRunning = true;
    try {
      return await runningStep.run(this, work, call);
    } finally {
      this.isRunning = false;
    }
  }

  private callFor(tryNumber: number): Call {
    // Made on first use, since most steps never ask for it.
    const signal = (): AbortSignal => (this.abortion ??= new AbortController()).signal;
    return {
      idempotencyKey: this.header.key,
      runId: this.runId,
      tryNumber,
      get signal() {
        return signal();
      },
    };
  }
}
