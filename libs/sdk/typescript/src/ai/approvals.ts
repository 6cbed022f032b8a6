import { type Context, tool, type WaitTime } from '../definitions.js';
import { WaitTimeoutError } from '../errors.js';
import { hashOf } from '../execution/step.js';

export interface ApprovalOptions {
  /** After this time with no answer, the call is denied. The default is 366 days. */
  timeout?: WaitTime;
}

interface ApprovableTool {
  needsApproval?: boolean | ((input: unknown, options: object) => unknown);
  execute: (input: unknown, options: { toolCallId: string }) => unknown;
  toModelOutput?: (result: { output: unknown }) => unknown;
}

interface Denial {
  type: 'execution-denied';
  reason: string | undefined;
}

/**
 * This step's input shows a person the call. Its result names a signal for that call alone, so that an answer cannot
 * reach another.
 */
const request = tool(
  'approval_request',
  { recoveryPolicy: 'idempotent_retry' },
  (call: { tool: string; toolCallId: string; input: unknown }, { idempotencyKey }) =>
    `approve:${call.tool.slice(0, 100)}:${hashOf(idempotencyKey).slice(0, 12)}`,
);

/** Makes a durable tool ask for its own approval, so that the AI SDK's loop does not stop to return a request. */
export function withApproval(
  ctx: Context,
  name: string,
  durable: object,
  isGenerator: boolean,
  options: ApprovalOptions,
): object {
  const { needsApproval, execute, toModelOutput } = durable as ApprovableTool;
  if (!needsApproval) return durable;
  const denials = new Set<unknown>();

  const denialOf = async (input: unknown, given: { toolCallId: string }): Promise<Denial | undefined> => {
    if (needsApproval !== true && !(await needsApproval.call(durable, input, given))) return undefined;
    const signal = await ctx.call(request, { tool: name, toolCallId: given.toolCallId, input });
    const answer = await ctx.waitFor(signal, options).catch((error: unknown) => {
      if (error instanceof WaitTimeoutError) return { reason: 'Nobody answered the request for approval in time.' };
      throw error;
    });
    const { approved, reason } = (answer ?? {}) as { approved?: unknown; reason?: unknown };
    if (answer === true || approved === true) return undefined;
    const denial: Denial = { type: 'execution-denied', reason: typeof reason === 'string' ? reason : undefined };
    denials.add(denial);
    return denial;
  };

  const overrides: ApprovableTool = {
    needsApproval: false,
    execute: isGenerator
      ? async function* (input, given) {
          const denial = await denialOf(input, given);
          yield* denial ? [denial] : (execute(input, given) as AsyncIterable<unknown>);
        }
      : async (input, given) => (await denialOf(input, given)) ?? execute(input, given),
    toModelOutput: (result) => {
      const { output } = result;
      if (denials.has(output)) return output;
      if (toModelOutput) return toModelOutput.call(durable, result);
      // This is what the AI SDK does for a tool that has no `toModelOutput`.
      return {
        type: typeof output === 'string' ? 'text' : 'json',
        value: JSON.parse(JSON.stringify(output ?? null)) as unknown,
      };
    },
  };
  return overriding(durable, overrides);
}

/** The AI SDK keeps some of a tool's settings in fields that are not enumerable. */
export function overriding(original: object, overrides: object): object {
  const fields = { ...Object.getOwnPropertyDescriptors(original), ...Object.getOwnPropertyDescriptors(overrides) };
  return Object.create(original, fields) as object;
}
