import { checkName, checkTool, checkWorkflowOptions } from './execution/checks.js';

/** What becomes of a call that a kill, a crash or a resize cuts off. */
export type RecoveryPolicy = 'idempotent_retry' | 'unknown_outcome' | 'hold';

export interface Call {
  /** The same each time that this step runs. Pass it to services that honour such keys. */
  readonly idempotencyKey: string;
  /** Aborted at the step's `timeout`, and when the run is cancelled, times out, or ends without waiting for this step. */
  readonly signal: AbortSignal;
  readonly runId: string;
  /** Counts the tries that the step's own `retry` setting makes, from 1. A new worker goes on from the last long delay. */
  readonly tryNumber: number;
  /** Sends a JSON value to whoever follows the run, and returns at once. If the step runs again, followers are told to drop what it sent. */
  readonly emit: (value: unknown) => void;
}

export interface StepOptions {
  /** Tries again when the function throws. The delay (default 1000 ms) doubles each time, up to a minute. A delay of more than a second is a wait, for which the run can leave its worker. */
  retry?: { maxAttempts: number; delayMs?: number };
  /** For each try: a duration such as `'30s'`, or milliseconds. A safe step then fails, and an unsafe call is settled by its policy. */
  timeout?: string | number;
}

export interface ToolOptions<Input, Output> extends StepOptions {
  /** The default is `unknown_outcome`: a call that was cut off is not made again. */
  recoveryPolicy?: RecoveryPolicy;
  /** Asks the outside system about a call that was cut off. Return `{ result }` only if it is known to have taken effect. */
  check?: (input: Input, call: Call) => Promise<{ result: Output } | undefined> | { result: Output } | undefined;
}

export interface Tool<Input, Output> extends ToolOptions<Input, Output> {
  name: string;
  recoveryPolicy: RecoveryPolicy;
  run: (input: Input, call: Call) => Output | Promise<Output>;
}

/** A duration such as `'500ms'`, `'90s'`, `'5m'`, `'2h'` or `'3d'`, a number of milliseconds, or a point in time. At most 366 days off. */
export type WaitTime = string | number | Date;

export interface ChildOptions {
  /** The memory that the child needs. It has no effect where Berthage does not run the workers. */
  memoryMib?: number;
  tags?: string[];
  concurrencyKey?: string;
  /** The child outlives its parent, and the call resolves to its id at once. */
  detached?: boolean;
}

/**
 * Results, and the inputs of tools, are stored and read back, on the first run as on a replay. Maps, sets and bytes come
 * back whole, a Date as a string, and an instance of a class as a plain object.
 */
export interface Context {
  readonly runId: string;
  /** Records the function's result. A step that is cut off runs again from its start. */
  step<Result>(name: string, run: (call: Call) => Result | Promise<Result>, options?: StepOptions): Promise<Result>;
  call<Input, Output>(tool: Tool<Input, Output>, input: Input): Promise<Output>;
  /** A run with nothing open but waits, such as this and the next two, holds no worker. */
  sleep(name: string, time: WaitTime): Promise<void>;
  /** Takes the oldest signal of that name, and gives its value. Throws `WaitTimeoutError` after the timeout, or 366 days. */
  waitFor<Value = unknown>(name: string, options?: { timeout?: WaitTime }): Promise<Value>;
  /** Starts a child run that outlives this one, and gives its id. */
  run<Input>(
    workflow: Workflow<Input> | string,
    input: Input,
    options: ChildOptions & { detached: true },
  ): Promise<string>;
  /** Starts a child run on this run's code, and gives its output, or throws `ChildRunError`. Both ways go as plain JSON. */
  run<Input, Output = unknown>(
    workflow: Workflow<Input, Output> | string,
    input: Input,
    options?: ChildOptions & { detached?: false },
  ): Promise<Output>;
}

/** A Standard Schema, such as one of Zod, Valibot or ArkType. */
export interface InputSchema<Given = unknown, Input = unknown> {
  readonly '~standard': {
    readonly validate: (value: unknown) => Validation<Input> | Promise<Validation<Input>>;
    readonly types?: { readonly input: Given; readonly output: Input } | undefined;
  };
}

type Validation<Input> =
  | { readonly value: Input; readonly issues?: undefined }
  | {
      readonly issues: readonly {
        message: string;
        path?: readonly (PropertyKey | { key: PropertyKey })[] | undefined;
      }[];
    };

export interface WorkflowOptions {
  /** The workflow gets this schema's output. Input that fails it fails the run before any step, with `INVALID_INPUT`. */
  input?: InputSchema;
  /** The memory that one run needs. A worker takes a run only if that much fits beside its open runs. */
  memoryMib?: number;
  /** The most steps and tool calls of one run that are open at once. The others wait, and start in the order of their calls. */
  maxOpenSteps?: number;
  /** The most runs that are on a worker at once, across all workers: for each `concurrencyKey`, and in all. */
  concurrency?: { perKey?: number; total?: number };
}

export interface Workflow<Input = never, Output = unknown> extends WorkflowOptions {
  name: string;
  run: (input: Input, ctx: Context) => Output | Promise<Output>;
}

export function tool<Input, Output>(
  name: string,
  options: ToolOptions<Input, Output>,
  run: Tool<Input, Output>['run'],
): Tool<Input, Output> {
  // A misspelt option would quietly leave the tool with another policy than its author meant.
  const unknown = Object.keys(options).find(
    (option) => !['recoveryPolicy', 'check', 'retry', 'timeout'].includes(option),
  );
  if (unknown !== undefined)
    throw new TypeError(
      `The tool ${name} has an unknown option ${unknown}. The options are recoveryPolicy, check, retry and timeout.`,
    );
  const made = { ...options, name, recoveryPolicy: options.recoveryPolicy ?? 'unknown_outcome', run };
  checkTool(made);
  return made;
}

/** The function runs again from its start on each new worker, so all that it does outside steps must be repeatable. */
export function workflow<Input, Output>(name: string, run: Workflow<Input, Output>['run']): Workflow<Input, Output>;
export function workflow<Given, Input, Output>(
  name: string,
  options: Omit<WorkflowOptions, 'input'> & { input: InputSchema<Given, Input> },
  run: Workflow<NoInfer<Input>, Output>['run'],
): Workflow<Given, Output>;
export function workflow<Input, Output>(
  name: string,
  options: WorkflowOptions,
  run: Workflow<Input, Output>['run'],
): Workflow<Input, Output>;
export function workflow(name: string, second: unknown, third?: unknown): Workflow {
  checkName('workflow', name);
  const [options = {}, run] = typeof second === 'function' ? [{}, second] : [second, third];
  // Options that follow the function would otherwise be passed over in silence.
  const { input, memoryMib, maxOpenSteps, concurrency } = (third ?? {}) as WorkflowOptions;
  if (
    typeof run !== 'function' ||
    (run === second && (input ?? memoryMib ?? maxOpenSteps ?? concurrency) !== undefined)
  )
    throw new TypeError(
      `The workflow ${name} needs a function, as its last argument: workflow(name, function) or workflow(name, options, function).`,
    );
  checkWorkflowOptions(name, options);
  return { ...(options as WorkflowOptions), name, run: run as Workflow['run'] };
}
