import { types } from 'node:util';
import { type Call, type Context, tool, type ToolOptions } from '../definitions.js';
import { UnknownOutcomeError } from '../errors.js';
import { anySignal, type RunSignals, watchAbort } from './aborts.js';
import { type ApprovalOptions, overriding, withApproval } from './approvals.js';
import { failureOf, markErrorClass, readFailure } from './failures.js';
import { joinRun } from './run-state.js';
import { fromStepResult, newestThatFit, type ToolRecord, toStepResult } from './tool-record.js';

const CALL = Symbol('berthage call');
const MAX_YIELDS_KEPT = 1000;

interface ExecuteOptions {
  toolCallId: string;
  abortSignal?: AbortSignal;
  [CALL]?: Call;
}

interface AiTool {
  execute?: (input: unknown, options: ExecuteOptions) => unknown;
  toModelOutput?: (result: { toolCallId: string; input: unknown; output: unknown }) => unknown;
}

type Outcome = ToolRecord & { failure?: { thrown: unknown } };

/** `recoveryPolicy`, `check` and `retry` for each tool that has any. */
export type Recovery<Tools> = { [Name in keyof Tools]?: ToolOptions<InputOf<Tools[Name]>, unknown> };

export interface DurableToolsOptions {
  /** A call that `needsApproval` waits on a signal. Otherwise the AI SDK returns its request for approval to your code. */
  waitForApproval?: boolean | ApprovalOptions;
}

type InputOf<Tool> = Tool extends { execute?: (input: infer Input, options: never) => unknown } ? Input : unknown;

/**
 * Makes each call of these AI SDK tools a journaled call. One that `recovery` does not name has the policy
 * `unknown_outcome`: if it is cut off, the model gets a failed result which says that it may have taken effect.
 */
export function durableTools<Tools extends Record<string, object>>(
  ctx: Context,
  tools: Tools,
  recovery: Recovery<NoInfer<Tools>> = {},
  { waitForApproval = false }: DurableToolsOptions = {},
): Tools {
  // A misspelt name would quietly leave the tool with another policy than its author meant.
  const unknown = Object.keys(recovery).find((name) => !Object.hasOwn(tools, name));
  if (unknown !== undefined)
    throw new TypeError(`There is no tool ${unknown}. The tools are ${Object.keys(tools).join(', ')}.`);

  const signals = joinRun(ctx);
  const approvals = waitForApproval === true ? {} : waitForApproval;
  const wrap = ([name, original]: [string, AiTool]): [string, object] => [
    name,
    durableTool(ctx, signals, name, original, (recovery[name] ?? {}) as ToolOptions<unknown, unknown>, approvals),
  ];
  return Object.fromEntries(Object.entries(tools).map(wrap)) as Tools;
}

function durableTool(
  ctx: Context,
  signals: RunSignals,
  name: string,
  original: AiTool,
  { check, ...options }: ToolOptions<unknown, unknown>,
  approvals: ApprovalOptions | false,
): object {
  const { execute, toModelOutput } = original;
  if (execute === undefined) return original;
  const declared = tool(name, options, () => undefined);
  const isGenerator = types.isGeneratorFunction(execute) && types.isAsyncFunction(execute);
  const convertedByCall = new Map<string, ToolRecord>();

  // The tool gets the input as its schema parsed it, which JSON might not give back.
  const journaled = async (input: unknown, given: ExecuteOptions): Promise<Outcome> => {
    const { toolCallId, abortSignal } = given;
    const loopSignal = signals.takeLoopSignal(toolCallId);
    const convert = toModelOutput && ((output: unknown) => toModelOutput.call(original, { toolCallId, input, output }));

    const run = async (_: unknown, call: Call): Promise<unknown> => {
      const preliminary: unknown[] = [];
      const [endOwnWatch, endLoopWatch] = [watchAbort(abortSignal), watchAbort(loopSignal)];
      const aborts = (): ToolRecord => ({ abort: endOwnWatch(), loopAbort: endLoopWatch() });
      try {
        const details = { ...given, abortSignal: anySignal(call.signal, abortSignal), [CALL]: call };
        const output = await lastOf(execute.call(original, input, details), isGenerator ? preliminary : []);
        return await toStepResult(name, { output, preliminary: preliminary.slice(0, -1), ...aborts() }, convert);
      } catch (error) {
        throw failureOf(error, { preliminary: newestThatFit(preliminary), ...aborts() });
      }
    };
    const confirm = async (_: unknown, call: Call): Promise<{ result: unknown } | undefined> => {
      const answer = await check?.(input, call);
      const isConfirmed = typeof answer === 'object' && (answer as object | null) !== null && 'result' in answer;
      return isConfirmed ? { result: await toStepResult(name, { output: answer.result }, convert) } : undefined;
    };

    const outcome = await ctx
      .call({ ...declared, run, check: check && confirm }, sorted(input))
      .then<Outcome, Outcome>(fromStepResult, outcomeOfFailure);
    signals.restore(loopSignal, outcome.loopAbort);
    signals.restore(abortSignal, outcome.abort);
    if (outcome.modelOutput !== undefined) convertedByCall.set(toolCallId, outcome);
    return outcome;
  };

  const overrides: AiTool = {
    execute: isGenerator
      ? async function* (input, given) {
          const outcome = await journaled(input, given);
          yield* outcome.preliminary ?? [];
          const output = outputOf(outcome);
          if (output !== undefined || outcome.preliminary) yield output;
        }
      : async (input, given) => outputOf(await journaled(input, given)),
  };
  if (toModelOutput)
    overrides.toModelOutput = (result) => {
      const converted = convertedByCall.get(result.toolCallId);
      return converted && converted.output === result.output
        ? converted.modelOutput
        : toModelOutput.call(original, result);
    };
  const durable = overriding(original, overrides);
  return approvals ? withApproval(ctx, name, durable, isGenerator, approvals) : durable;
}

function outcomeOfFailure(error: unknown): Outcome {
  if (error instanceof UnknownOutcomeError)
    error.message += ' Find out before you rely on either. If you call it again, use exactly the same arguments.';
  const { thrown, details } = readFailure<ToolRecord>(error);
  return { ...details, failure: { thrown: markErrorClass(thrown) } };
}

function outputOf({ output, failure }: Outcome): unknown {
  if (failure) throw failure.thrown;
  return output;
}

/** The call's idempotency key and run, from the second argument of a tool's `execute`. */
export function callOf(options: object): Call {
  const call = (options as ExecuteOptions)[CALL];
  if (call === undefined) throw new TypeError('callOf works only in a tool that was passed through durableTools.');
  return call;
}

/**
 * Sorts an input's fields. A key is reused only for a call with byte-equal input, and a model does not always write the
 * fields in one order.
 */
function sorted(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sorted);
  if (typeof value !== 'object' || value === null || 'toJSON' in value) return value;
  const fields = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return Object.fromEntries(fields.map(([key, member]) => [key, sorted(member)]));
}

/** A tool may yield preliminary results, of which the model gets the last. The newest are collected in `yielded`. */
async function lastOf(result: unknown, yielded: unknown[]): Promise<unknown> {
  if (typeof result !== 'object' || result === null || !(Symbol.asyncIterator in result)) return result;
  for await (const one of result as AsyncIterable<unknown>) if (yielded.push(one) > MAX_YIELDS_KEPT) yielded.shift();
  return yielded.at(-1);
}
