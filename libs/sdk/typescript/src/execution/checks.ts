import { inspect } from 'node:util';
import { stepTimeoutMs } from './step-timeout.js';

const POLICIES: readonly unknown[] = ['idempotent_retry', 'unknown_outcome', 'hold'];
const MAX_NAME_LENGTH = 200;
const WORKFLOW_OPTIONS = ['input', 'memoryMib', 'maxOpenSteps', 'concurrency'];
const MAX_COUNT = 2 ** 31 - 1;

export function checkName(what: string, name: unknown): void {
  if (
    typeof name === 'string' &&
    name.length > 0 &&
    name.length <= MAX_NAME_LENGTH &&
    name.isWellFormed() &&
    !name.includes('\0')
  )
    return;
  throw new TypeError(
    `A ${what}'s name must be 1 to ${MAX_NAME_LENGTH} characters, with no NUL or lone surrogate, not ${inspect(name, { maxStringLength: 60 })}.`,
  );
}

export function checkWorkflowOptions(name: string, options: unknown): void {
  if (typeof options !== 'object' || options === null || Array.isArray(options))
    throw new TypeError(
      `The options of the workflow ${name} must be like { memoryMib: 512 }, not ${inspect(options)}.`,
    );
  for (const [option, value] of Object.entries(options)) {
    if (!WORKFLOW_OPTIONS.includes(option))
      throw new TypeError(
        `The workflow ${name} has an unknown option ${option}. The options are ${new Intl.ListFormat('en-GB').format(WORKFLOW_OPTIONS)}.`,
      );
    if (option === 'concurrency') checkConcurrency(name, value);
    else if (option === 'input') checkSchema(name, value);
    else checkCount(`The ${option} of the workflow ${name}`, value);
  }
}

function checkSchema(name: string, schema: unknown): void {
  const standard = (schema as { '~standard'?: { validate?: unknown } } | null | undefined)?.['~standard'];
  if (schema !== undefined && typeof standard?.validate !== 'function')
    throw new TypeError(
      `The input of the workflow ${name} must be a Standard Schema, such as z.object({ … }), not ${inspect(schema, { depth: 0 })}.`,
    );
}

function checkConcurrency(name: string, concurrency: unknown): void {
  if (concurrency === undefined) return;
  const { perKey, total, ...others } = (concurrency ?? {}) as Record<string, unknown>;
  if ((perKey ?? total) === undefined || Object.keys(others).length > 0)
    throw new TypeError(
      `The concurrency of the workflow ${name} must be like { perKey: 2, total: 20 }, with one limit or both, not ${inspect(concurrency)}.`,
    );
  checkCount(`The concurrency.perKey of the workflow ${name}`, perKey);
  checkCount(`The concurrency.total of the workflow ${name}`, total);
}

function checkCount(what: string, count: unknown): void {
  if (
    count !== undefined &&
    !(typeof count === 'number' && Number.isInteger(count) && count >= 1 && count <= MAX_COUNT)
  )
    throw new TypeError(`${what} must be a whole number from 1 to ${MAX_COUNT}, not ${inspect(count)}.`);
}

export function checkTool(tool: unknown): void {
  const { name, recoveryPolicy, run, retry, timeout } = (tool ?? {}) as Record<string, unknown>;
  if (typeof run !== 'function' || recoveryPolicy === undefined) {
    throw new TypeError(
      `${typeof name === 'string' ? name : inspect(tool)} is not a tool. Make one with tool(name, options, function).`,
    );
  }
  checkName('tool', name);
  if (!POLICIES.includes(recoveryPolicy)) {
    throw new TypeError(
      `The recoveryPolicy of ${String(name)} must be one of ${POLICIES.join(', ')}, not ${inspect(recoveryPolicy)}.`,
    );
  }
  checkRetry(String(name), retry);
  stepTimeoutMs(String(name), timeout);
}

export function checkStep(
  name: string,
  run: unknown,
  options: { retry?: unknown; timeout?: unknown } | undefined,
): void {
  if (typeof run !== 'function')
    throw new TypeError(`The step ${name} needs a function, not its result: ctx.step(name, () => ...).`);
  // Unknown options are refused. Someone who gave a step a recoveryPolicy would otherwise believe that it is never
  // repeated.
  const unknown = Object.keys(options ?? {}).find((option) => option !== 'retry' && option !== 'timeout');
  if (unknown !== undefined)
    throw new TypeError(`The step ${name} has an unknown option ${unknown}. The options are retry and timeout.`);
  checkRetry(name, options?.retry);
  stepTimeoutMs(name, options?.timeout);
}

function checkRetry(name: string, retry: unknown): void {
  if (!retry) return;
  const { maxAttempts, delayMs = 0, ...others } = retry as Record<string, unknown>;
  if (typeof maxAttempts !== 'number' || typeof delayMs !== 'number' || Object.keys(others).length > 0)
    throw new TypeError(`The retry of ${name} must be like { maxAttempts: 3, delayMs: 1000 }, not ${inspect(retry)}.`);
}
