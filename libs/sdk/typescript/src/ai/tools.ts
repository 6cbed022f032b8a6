import { type Call, type Context, tool, type ToolOptions } from '../definitions.js';
import { UnknownOutcomeError } from '../errors.js';

const CALL = Symbol('berthage call');

interface ExecuteOptions {
  abortSignal?: AbortSignal;
  [CALL]?: Call;
}

type Execute = (input: unknown, options: ExecuteOptions) => unknown;

/** `recoveryPolicy`, `check` and `retry` for each tool that has any. */
export type Recovery<Tools> = { [Name in keyof Tools]?: ToolOptions<InputOf<Tools[Name]>, unknown> };

type InputOf<Tool> = Tool extends { execute?: (input: infer Input, options: never) => unknown } ? Input : unknown;

/**
 * Makes each call of these AI SDK tools a journaled call. One that `recovery` does not name has the policy
 * `unknown_outcome`: if it is cut off, the model gets a failed result which says that it may have taken effect.
 */
export function durableTools<Tools extends Record<string, object>>(
  ctx: Context,
  tools: Tools,
  recovery: Recovery<NoInfer<Tools>> = {},
): Tools {
  // A misspelt name would quietly leave the tool with another policy than its author meant.
  const unknown = Object.keys(recovery).find((name) => !Object.hasOwn(tools, name));
  if (unknown !== undefined)
    throw new TypeError(`There is no tool ${unknown}. The tools are ${Object.keys(tools).join(', ')}.`);

  const wrap = (name: string, original: { execute?: Execute }): object => {
    const { execute } = original;
    if (execute === undefined) return original;
    const { check, ...options } = (recovery[name] ?? {}) as ToolOptions<unknown, unknown>;
    const declared = tool(name, options, () => undefined);

    const journaled: Execute = async (input, given) => {
      // The tool gets the input as its schema parsed it, which JSON might not give back.
      const run = (_: unknown, call: Call): Promise<unknown> => {
        const abortSignal = given.abortSignal ? AbortSignal.any([call.signal, given.abortSignal]) : call.signal;
        return lastOf(execute.call(original, input, { ...given, abortSignal, [CALL]: call }));
      };
      try {
        return await ctx.call({ ...declared, run, check: check && ((_, call) => check(input, call)) }, sorted(input));
      } catch (error) {
        if (error instanceof UnknownOutcomeError)
          error.message += ' Find out before you rely on either. If you call it again, use exactly the same arguments.';
        throw error;
      }
    };
    return { ...original, execute: journaled };
  };
  return Object.fromEntries(Object.entries(tools).map(([name, original]) => [name, wrap(name, original)])) as Tools;
}

/** The call's idempotency key and run, from the second argument of a tool's `execute`. */
export function callOf(options: object): Call {
  const call = (options as ExecuteOptions)[CALL];
  if (call === undefined) throw new TypeError('callOf works only in a tool that was passed through durableTools.');
  return call;
}

/** A key is lent only to a call with byte-equal input, and a model does not always write the fields in one order. */
function sorted(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sorted);
  if (typeof value !== 'object' || value === null || 'toJSON' in value) return value;
  const fields = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return Object.fromEntries(fields.map(([key, member]) => [key, sorted(member)]));
}

/** A tool may yield preliminary results, of which the model gets the last. */
async function lastOf(result: unknown): Promise<unknown> {
  if (typeof result !== 'object' || result === null || !(Symbol.asyncIterator in result)) return result;
  let last: unknown;
  for await (last of result as AsyncIterable<unknown>);
  return last;
}
