import type { StepRecord } from '@berthage/contracts';
import { type Call, type Context, tool, type Workflow } from './definitions.js';
import { checkName } from './execution/checks.js';
import { decode, decodeValue, encode, encodeValue } from './execution/values.js';
import { durationMs } from './execution/wait-checks.js';
import { SimulatedWaits } from './testing/simulated-waits.js';
import { TestJournal } from './testing/test-journal.js';
import { type Kill, LIMITS, TestWorker } from './testing/test-worker.js';

/** The step's start is recorded and its function has not run; it has run and its result is lost; that is recorded. */
export type KillMoment = 'before_effect' | 'after_effect' | 'after_result';
const MOMENTS: readonly string[] = ['before_effect', 'after_effect', 'after_result'];

export interface TestRunOptions {
  /** Functions to run instead of the steps `(call)`, tools `(input, call)` and child runs `(input)` of these names. */
  stubs?: Record<string, (first: never, call: Call) => unknown>;
  /** The workflows that `ctx.run` is given by name. */
  workflows?: Workflow[];
}

type Stubs = NonNullable<TestRunOptions['stubs']>;

export interface RecordedStep {
  name: string;
  kind: 'step' | 'tool' | 'sleep' | 'signal' | 'child';
  status: string;
  idempotencyKey: string;
  input: unknown;
  result: unknown;
}

export type OutputEvent = { type: 'chunk'; stepId: string; value: unknown } | { type: 'reset'; stepId: string };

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

/** The run waits for a `signal`, with no timeout to skip to. */
export class RunWaitingError extends Error {
  override readonly name = 'RunWaitingError';
}

/**
 * Runs a workflow with no server, on the same engine that a worker uses. `killAt` and `finish` each start a new
 * worker, which replays what the earlier ones recorded.
 */
export class TestRun<Input, Output> {
  /** The child runs that it has started, oldest first. */
  readonly children: TestRun<unknown, unknown>[] = [];
  private id = 'run_test';
  private readonly journal = new TestJournal();
  private readonly waits = new SimulatedWaits(this.journal);
  private readonly name: string;
  private readonly stubs: Stubs;
  private readonly workflows: Map<string, Workflow>;
  private workflow: Workflow | undefined;
  private input: string | null;
  private root: TestRun<unknown, unknown> = this;
  /** For a child that is not detached: its parent's waits, and the index of the one that waits for it. */
  private caller: { waits: SimulatedWaits; index: number } | undefined;
  private isWaiting = false;

  constructor(workflow: Workflow<Input, Output>, input: Input, { stubs = {}, workflows = [] }: TestRunOptions = {}) {
    this.name = workflow.name;
    this.stubs = stubs;
    this.workflows = new Map([workflow, ...workflows].map((one) => [one.name, one]));
    this.workflow = { ...workflow, run: (given, ctx) => workflow.run(given, withStubs(ctx, stubs, this.workflows)) };
    this.input = encode('The input of the run', input, LIMITS) ?? null;
  }

  get runId(): string {
    return this.id;
  }

  /** Null unless the run is waiting. */
  get waitingFor(): 'signal' | 'children' | 'time' | null {
    const kinds = [...this.waits.open.values()].map(({ step }) => step.kind);
    if (!this.isWaiting || kinds.length === 0) return null;
    return kinds.includes('signal') ? 'signal' : kinds.includes('child') ? 'children' : 'time';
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

  /** The chunks and resets that a follower would have had, oldest first. */
  get liveOutput(): OutputEvent[] {
    return this.journal.output.map(({ index, value }) =>
      value === undefined
        ? { type: 'reset', stepId: String(index) }
        : { type: 'chunk', stepId: String(index), value: decode(value) },
    );
  }

  /** What the run's `warnings` would say, such as that a result held a type which cannot be stored. */
  get warnings(): string[] {
    return [...this.journal.warnings];
  }

  /** Runs until that step or tool, and kills the worker there. `occurrence` counts the run's calls of it. */
  async killAt(name: string, moment: KillMoment = 'after_effect', { occurrence = 1 } = {}): Promise<void> {
    if (!MOMENTS.includes(moment))
      throw new TypeError(`The moment must be one of ${MOMENTS.join(', ')}, not ${moment}.`);
    if (await this.runToEnd({ name, moment, occurrence })) return this.journal.settleOpenSteps();
    this.output();
    const called = this.steps.map((step) => step.name).join(', ') || 'none';
    throw new Error(`The run ended before call ${occurrence} of ${name}. Its steps were: ${called}.`);
  }

  /** Stores a signal until a wait of that name takes it. */
  signal(name: string, value: unknown = null): void {
    checkName('signal', name);
    if (this.journal.end) throw new Error(`The run has ended, so it cannot take the signal ${name}.`);
    this.waits.signals.add({ name, value: encode(`The value of the signal ${name}`, value, LIMITS) ?? null });
  }

  /** Runs as far as the run gets in that time, which passes at once. With `'0s'`, that is up to its next wait. */
  async skipTime(time: string | number): Promise<void> {
    const { clock } = this.waits;
    const untilMs = clock.nowMs + durationMs('The time to skip', time);
    await this.runReady();
    while (clock.nowMs < untilMs) {
      clock.nowMs = Math.min(untilMs, this.nextDeadline());
      await this.runReady();
    }
  }

  /** Skips time, and gives the run's output, or throws RunFailedError, RunHeldError or RunWaitingError. */
  async finish(): Promise<Output> {
    await this.runToEnd();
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
    const { end } = this.journal;
    if (end?.outcome === 'completed') return decode(end.output) as Output;
    if (end) throw new RunFailedError(end.code, end.message, end.stack);
    const runs = this.unended();
    const held = runs.flatMap(({ journal }) => journal.held).map(({ name }) => name);
    if (held.length > 0) throw new RunHeldError(`The run is held at ${held.join(', ')}.`);
    const open = runs.flatMap(({ waits }) => [...waits.open.values()]);
    const names = new Set(open.flatMap(({ step }) => (step.kind === 'signal' ? step.name : [])));
    throw new RunWaitingError(`The run waits for the signal ${[...names].join(', ')}.`);
  }

  /** Of this run and its descendants. */
  private unended(): TestRun<unknown, unknown>[] {
    return [...(this.journal.end ? [] : [this]), ...this.children.flatMap((child) => child.unended())];
  }

  private nextDeadline(): number {
    return this.root.unended().reduce((next, { waits }) => Math.min(next, waits.nextDeadline), Infinity);
  }

  /** Says whether the worker was killed, as does the next. */
  private async runToEnd(kill?: Kill): Promise<boolean> {
    while (!(await this.runReady(kill))) {
      const runs = this.unended();
      // A held call waits for the test, and a timeout must not pass meanwhile.
      if (this.journal.end || runs.some(({ journal }) => journal.held.length > 0)) return false;
      if (!runs.some(({ waits }) => waits.hasStatedDeadline)) return false;
      this.waits.clock.nowMs = this.nextDeadline();
    }
    return true;
  }

  /** Gives the runs their turns, until each of them has ended, is held or waits. */
  private async runReady(kill?: Kill): Promise<boolean> {
    for (let hasMoved = true; hasMoved;) {
      hasMoved = false;
      for (const run of this.root.unended()) {
        if (run.waits.settleDecided()) run.isWaiting = false;
        if (run.journal.end || run.isWaiting || run.journal.held.length > 0) continue;
        hasMoved = true;
        const worker = new TestWorker(
          run.journal,
          run.waits,
          (step) => run.startChild(step),
          run === this ? kill : undefined,
        );
        if (await worker.run(run.id, run.name, run.workflow, run.input)) return true;
        run.isWaiting = worker.leftToWait;
        run.passOnEnd();
      }
    }
    return false;
  }

  private startChild({ name, index, input, child: options }: StepRecord): void {
    const { stubs, workflows } = this;
    const stub = Object.hasOwn(stubs, name) ? stubs[name] : undefined;
    const known: Workflow | undefined = stub
      ? { name, run: (given, ctx) => ctx.call(tool(name, {}, stub), given) }
      : workflows.get(name);
    const definition = (known ?? { name, run: () => undefined }) as Workflow<unknown>;
    const child = new TestRun(definition, undefined, { stubs, workflows: [...workflows.values()] });
    if (known === undefined) child.workflow = undefined;
    child.id = `${this.id}_${this.children.push(child)}`;
    child.input = input ?? null;
    child.root = this.root;
    child.waits.clock = this.waits.clock;
    if (options?.detached) this.waits.end(index, 'completed', JSON.stringify(child.id));
    else child.caller = { waits: this.waits, index };
  }

  /** If the run has ended, that cancels its children and wakes its parent. */
  private passOnEnd(): void {
    const { end } = this.journal;
    if (end === undefined) return;
    this.waits.open.clear();
    for (const child of this.children.filter(({ caller, journal }) => caller && !journal.end)) {
      child.journal.end = { outcome: 'failed', code: 'CANCELLED', message: 'Its parent has ended.' };
      child.passOnEnd();
    }
    if (end.outcome === 'completed') return this.caller?.waits.end(this.caller.index, 'completed', end.output);
    const message = `The child run ${this.id} (${this.name}) failed: ${end.message}`;
    const error = { name: 'ChildRunError', message, code: end.code, runId: this.id };
    this.caller?.waits.end(this.caller.index, 'failed', JSON.stringify(error));
  }
}

/** It also notes each workflow that is started as a child in `workflows`, since the journal has only its name. */
function withStubs(ctx: Context, stubs: Stubs, workflows: Map<string, Workflow>): Context {
  const orStub = <Run>(name: string, run: Run): Run => (Object.hasOwn(stubs, name) ? (stubs[name] as Run) : run);
  return {
    ...ctx,
    step: (name, run, options) => ctx.step(name, orStub(name, run), options),
    call: (called, input) => ctx.call({ ...called, run: orStub(called.name, called.run) }, input),
    run: (child: Workflow | string, input: unknown, options?: object) => {
      if (child instanceof Object) workflows.set(child.name, child);
      return ctx.run<never, never>(child as string, input as never, options);
    },
  };
}
