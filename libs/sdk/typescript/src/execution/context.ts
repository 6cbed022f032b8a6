import type { ClaimedAttempt } from '@berthage/contracts';
import type { Context, Tool } from '../definitions.js';
import type { Deliveries } from './deliveries.js';
import { hashOf, Step, type StepHeader, type StepWork } from './step.js';
import { checkName, checkStep, checkTool, decode, encode, type Limits } from './values.js';

/** The `ctx` of one attempt. It numbers each call, gives it its key, and hands it to `onCall`. */
export function createContext(
  { runId, keyScope }: ClaimedAttempt,
  limits: Limits,
  deliveries: Deliveries,
  onCall: (step: Step) => void,
): Context {
  let called = 0;
  const occurrences = new Map<string, number>();

  const call = (
    kind: StepHeader['kind'],
    name: string,
    policy: StepHeader['policy'],
    input: string | undefined,
    work: StepWork,
  ): Promise<never> => {
    const enclosing = Step.enclosing(runId);
    if (enclosing !== undefined)
      throw new Error(
        `ctx was used inside ${enclosing}. Steps and tools cannot be nested: call them from the workflow.`,
      );
    checkName(kind, name);

    // A key says "the nth such call", not "step n", so that it is the same in a retry whose branches interleave differently.
    const inputHash = kind === 'tool' ? hashOf(input ?? '') : null;
    const likeness = hashOf(`${name}\n${inputHash ?? ''}`).slice(0, 16);
    const occurrence = (occurrences.get(likeness) ?? 0) + 1;
    occurrences.set(likeness, occurrence);
    const key = deliveries.borrowKey(name, inputHash) ?? `${keyScope}-${likeness}-${occurrence}`;

    const header = {
      index: called++,
      kind,
      name,
      inputHash,
      key,
      policy,
      hasCheck: work.check !== undefined,
      calledAfter: deliveries.lastPosition,
    };
    const step = new Step(runId, header, input, work);
    onCall(step);
    return step.promise as Promise<never>;
  };

  const callTool = <Input>(tool: Tool<Input, unknown>, value: Input): Promise<never> => {
    checkTool(tool);
    const { name, recoveryPolicy, retry, run, check } = tool;
    // The tool gets what was journaled, not the caller's object, which may change before the tool starts.
    const input = encode(`The input of ${name}`, value, limits);
    return call('tool', name, recoveryPolicy, input, {
      retry,
      run: (details) => run(decode(input) as Input, details),
      check: check && ((details) => check(decode(input) as Input, details)),
    });
  };

  return {
    runId,
    step: (name, run, options) =>
      rejectingMisuse(() => {
        checkStep(name, run, options);
        return call('step', name, null, undefined, { ...options, run });
      }),
    call: (tool, value) => rejectingMisuse(() => callTool(tool, value)),
  };
}

/** Not an async function, whose promise would be a second one that could go unhandled. */
function rejectingMisuse(call: () => Promise<never>): Promise<never> {
  try {
    return call();
  } catch (error) {
    return Promise.reject(error instanceof Error ? error : new Error(String(error)));
  }
}
