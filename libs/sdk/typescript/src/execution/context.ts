import type { Context, Tool } from '../definitions.js';
import { checkName, checkStep, checkTool } from './checks.js';
import type { Deliveries } from './deliveries.js';
import type { Execution } from './execution.js';
import { hashOf, Step, type StepHeader, type StepWork } from './step.js';
import { decodeValue, encodeValue, type Limits } from './values.js';

/** The `ctx` of one attempt. It numbers each call, gives it its key, and hands it to `onCall`. */
export function createContext(
  execution: Execution,
  limits: Limits,
  deliveries: Deliveries,
  onCall: (step: Step) => void,
): Context {
  const { runId, keyScope } = execution.attempt;
  let called = 0;
  const occurrences = new Map<string, number>();

  const call = (
    kind: StepHeader['kind'],
    name: string,
    policy: StepHeader['policy'],
    input: string | undefined,
    inputHash: string | null,
    work: StepWork,
  ): Promise<never> => {
    const enclosing = Step.enclosing(execution);
    if (enclosing !== undefined)
      throw new Error(
        `ctx was used inside ${enclosing}. Steps and tools cannot be nested: call them from the workflow.`,
      );
    checkName(kind, name);

    // A key says "the nth such call", not "step n", so that it is the same in a retry whose branches interleave differently.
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
    const step = new Step(execution, header, input, work);
    onCall(step);
    return step.promise as Promise<never>;
  };

  const callTool = <Input>(tool: Tool<Input, unknown>, value: Input): Promise<never> => {
    checkTool(tool);
    const { name, recoveryPolicy, retry, run, check } = tool;
    // The tool gets what was journaled, not the caller's object, which may change before the tool starts.
    const { json: input, warning, isTagged } = encodeValue(`The input of ${name}`, value, limits);
    execution.warn(warning);
    const inputHash = hashOf((isTagged ? (plainJsonOf(value) ?? input) : input) ?? '');
    return call('tool', name, recoveryPolicy, input, inputHash, {
      retry,
      run: (details) => run(decodeValue(input) as Input, details),
      check: check && ((details) => check(decodeValue(input) as Input, details)),
    });
  };

  return {
    runId,
    step: (name, run, options) =>
      rejectingMisuse(() => {
        checkStep(name, run, options);
        return call('step', name, null, undefined, null, { ...options, run });
      }),
    call: (tool, value) => rejectingMisuse(() => callTool(tool, value)),
  };
}

/** An input's hash is that of its plain JSON, so that keys are the same in every version. A BigInt has no plain JSON. */
function plainJsonOf(value: unknown): string | undefined {
  try {
    return JSON.stringify(value);
  } catch {
    return undefined;
  }
}

/** Not an async function, whose promise would be a second one that could go unhandled. */
function rejectingMisuse(call: () => Promise<never>): Promise<never> {
  try {
    return call();
  } catch (error) {
    return Promise.reject(error instanceof Error ? error : new Error(String(error)));
  }
}
