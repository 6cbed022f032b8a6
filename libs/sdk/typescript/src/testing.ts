import type { Call, Context, Workflow } from './definitions.js';
import { decode, decodeValue, encode, encodeValue } from './execution/values.js';
import { TestJournal } from './testing/test-journal.js';
import { LIMITS, TestWorker } from './testing/test-worker.js';

/** The step's start is recorded and its function has not run; it has run and its result is lost; that is recorded. */
export type KillMoment = 'before_effect' | 'after_effect' | 'after_result';
const MOMENTS: readonly string[] = ['before_effect', 'after_effect', 'after_result'];

export interface TestRunOptions {
  /** Functions to run instead of the steps `(call)` and tools `(input, call)` of these names. */
  stubs?: Record<string, (first: never, call: Call) => unknown>;
}

export interface RecordedStep {
  name: string;
  kind: 'step' | 'tool' | 'sleep' | 'signal' | 'child';
  status: string;
  idempotencyKey: string;
  input: unknown;
  result: unknown;
}

export class RunFailedError extends Error {
  override readonly name = 'RunFailedError';

  constructor(
    readonly code: string,
    message: string,
    stack: string | undefined,
  ) {
    super(message);
    this.stack = stack ?? this.stack;
  }
}

/** The run waits for `resolve`. */
export class RunHeldError extends Error {
  override readonly name = 'RunHeldError';
}

/**
 * Runs a workflow with no server, on the same engine that a worker uses. `killAt` and `finish` each start a new
 * worker, which replays what the earlier ones recorded.
 */
export class TestRun<Input, Output> {
  private readonly journal = new TestJournal();
  private readonly workflow: Workflow;
  private readonly input: string | null;

  constructor(workflow: Workflow<Input, Output>, input: Input, { stubs = {} }: TestRunOptions = {}) {
    this.workflow = { ...workflow, run: (given, ctx) => workflow.run(given, withStubs(ctx, stubs)) };
    this.input = encode('The input of the run', input, LIMITS) ?? null;
  }

  /** In the order in which they were called. */
  get steps(): RecordedStep[] {
    return this.journal.steps.map(({ name, kind, status, key, input, result }) => ({
      name,
      kind,
      status,
      idempotencyKey: key,
      input: decodeValue(input),
      result: decodeValue(result),
    }));
  }

  /** What the run's `warnings` would say, such as that a result held a type which cannot be stored. */
  get warnings(): string[] {
    return [...this.journal.warnings];
  }

  /** Runs until that step or tool, and kills the worker there. `occurrence` counts the run's calls of it. */
  async killAt(name: string, moment: KillMoment = 'after_effect', { occurrence = 1 } = {}): Promise<void> {
    if (!MOMENTS.includes(moment))
      throw new TypeError(`The moment must be one of ${MOMENTS.join(', ')}, not ${moment}.`);
    if (await new TestWorker(this.journal, { name, moment, occurrence }).run(this.workflow, this.input))
      return this.journal.settleOpenSteps();
    this.output();
    const called = this.steps.map((step) => step.name).join(', ') || 'none';
    throw new Error(`The run ended before call ${occurrence} of ${name}. Its steps were: ${called}.`);
  }

  /** Gives the run's output, or throws RunFailedError or RunHeldError. */
  async finish(): Promise<Output> {
    await new TestWorker(this.journal).run(this.workflow, this.input);
    return this.output();
  }

  /** Says what became of a held call, as `berthage runs resolve` does. */
  resolve(name: string, outcome: 'succeeded' | 'not_applied' | 'failed', result?: unknown): void {
    const step = this.journal.held.find((held) => held.name === name);
    if (step === undefined) throw new Error(`No call of ${name} is held.`);
    const message = typeof result === 'string' ? result : `The call to ${name} was resolved as failed.`;
    switch (outcome) {
      case 'not_applied':
        step.status = 'interrupted';
        return;
      case 'succeeded':
        return this.journal.settle(step, 'completed', encodeValue('The result', result, LIMITS).json);
      case 'failed':
        return this.journal.settle(step, 'failed', JSON.stringify({ name: 'Error', message }));
      default:
        throw new TypeError(`The outcome must be succeeded, not_applied or failed, not ${String(outcome)}.`);
    }
  }

  private output(): Output {
    const { end, held } = this.journal;
    if (end === undefined) throw new RunHeldError(`The run is held at ${held.map(({ name }) => name).join(', ')}.`);
    if (end.outcome === 'failed') throw new RunFailedError(end.code, end.message, end.stack);
    return decode(end.output) as Output;
  }
}

function withStubs(ctx: Context, stubs: NonNullable<TestRunOptions['stubs']>): Context {
  const orStub = <Run>(name: string, run: Run): Run => (Object.hasOwn(stubs, name) ? (stubs[name] as Run) : run);
  return {
    ...ctx,
    step: (name, run, options) => ctx.step(name, orStub(name, run), options),
    call: (tool, input) => ctx.call({ ...tool, run: orStub(tool.name, tool.run) }, input),
  };
}
