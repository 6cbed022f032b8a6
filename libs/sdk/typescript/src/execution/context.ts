import { inspect } from 'node:util';
import type { Context, Tool } from '../definitions.js';
import { checkName, checkStep, checkTool } from './checks.js';
import type { Deliveries } from './deliveries.js';
import type { Execution } from './execution.js';
import { hashOf, Step, type StepHeader, type StepWork, type WaitRequest } from './step.js';
import { decodeValue, encode, encodeValue, type Limits } from './values.js';
import { childOptionsOf, deadlineOf, timeoutOf } from './wait-checks.js';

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
    const callHash = hashOf(`${name}\n${inputHash ?? ''}`).slice(0, 16);
    const occurrence = (occurrences.get(callHash) ?? 0) + 1;
    occurrences.set(callHash, occurrence);
    const key =
      (work.wait ? undefined : deliveries.borrowKey(name, inputHash)) ?? `${keyScope}-${callHash}-${occurrence}`;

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
    const { name, recoveryPolicy, retry, timeout, run, check } = tool;
    // The tool gets what was journaled, not the caller's object, which may change before the tool starts.
    const { json: input, warning, isTagged } = encodeValue(`The input of ${name}`, value, limits);
    execution.warn(warning);
    const inputHash = hashOf((isTagged ? (plainJsonOf(value) ?? input) : input) ?? '');
    return call('tool', name, recoveryPolicy, input, inputHash, {
      retry,
      timeout,
      run: (details) => run(decodeValue(input) as Input, details),
      check: check && ((details) => check(decodeValue(input) as Input, details)),
    });
  };

  const wait = (kind: StepHeader['kind'], name: string, request: WaitRequest, input?: string): Promise<never> => {
    if (!execution.canWait)
      throw new Error(
        `The ${kind} ${name} needs a server with waits. Upgrade every Berthage server, and then restart this worker.`,
      );
    // A wait's time is left out of the hash, so that it may be worked out from the clock.
    const inputHash = kind === 'child' ? hashOf(input ?? '') : null;
    return call(kind, name, null, input, inputHash, { run: () => undefined, wait: request });
  };

  const runChild = (workflow: unknown, value: unknown, options: unknown): Promise<never> => {
    const { name, run } = (typeof workflow === 'string' ? { name: workflow } : (workflow ?? {})) as Partial<
      Tool<never, never>
    >;
    if (
      name === undefined ||
      (typeof workflow !== 'string' && (typeof run !== 'function' || 'recoveryPolicy' in (workflow as object)))
    )
      throw new TypeError(
        `${name ?? inspect(workflow)} is not a workflow. ctx.run takes one that workflow(name, function) made, or its name.`,
      );
    const child = childOptionsOf(name, options);
    return wait('child', name, { child }, encode(`The input of the child run of ${name}`, value, limits));
  };

  return {
    runId,
    step: (name, run, options) =>
      rejectingMisuse(() => {
        checkStep(name, run, options);
        return call('step', name, null, undefined, null, { ...options, run });
      }),
    call: (tool, value) => rejectingMisuse(() => callTool(tool, value)),
    sleep: (name, time) =>
      rejectingMisuse(() => {
        if ((time as unknown) === undefined)
          throw new TypeError(`ctx.sleep takes a name and then a time, as in ctx.sleep('cool_off', '90s').`);
        return wait('sleep', name, deadlineOf(`The time of the sleep ${name}`, time));
      }),
    waitFor: (name, options) => rejectingMisuse(() => wait('signal', name, timeoutOf(name, options))),
    run: (workflow: unknown, value: unknown, options?: unknown) =>
      rejectingMisuse(() => runChild(workflow, value, options)),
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

/**
 * Turns an error that the call throws into a rejection. An async function would do that too, but its promise would be a
 * second one that could go unhandled.
 */
function rejectingMisuse(call: () => Promise<never>): Promise<never> {
  try {
    return call();
  } catch (error) {
    return Promise.reject(error instanceof Error ? error : new Error(String(error)));
  }
}
