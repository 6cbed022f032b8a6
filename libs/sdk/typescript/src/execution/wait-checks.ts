import { inspect, types } from 'node:util';
import { MAX_WAIT_MS, parseDuration, type StepRecord } from '@berthage/contracts';
import type { ChildOptions } from '../definitions.js';

// These checks repeat the server's. A write that the server refuses ends the whole worker, whereas an error here fails
// only the one run.

const MAX_TAGS = 10;
const MAX_TEXT_LENGTH = 200;
const MAX_MEMORY_MIB = 2 ** 31 - 1;

type Deadline = Pick<StepRecord, 'waitMs' | 'waitUntilMs'>;

/** `what` names the value, such as "The time of the sleep cool_off". */
export function deadlineOf(what: string, time: unknown): Deadline {
  const ms = types.isDate(time) ? time.getTime() : typeof time === 'string' ? parseDuration(time) : time;
  if (typeof ms !== 'number' || Number.isNaN(ms))
    throw new TypeError(
      `${what} must be a number with one of the units ms, s, m, h and d, such as '90s', or milliseconds, or a Date, not ${shown(time)}.`,
    );
  if (ms - (types.isDate(time) ? Date.now() : 0) > MAX_WAIT_MS)
    throw new RangeError(`${what} is ${shown(time)}, and a wait may last at most 366 days.`);
  // `deadline - Date.now()` is negative when the workflow is replayed after the deadline.
  const fromZero = Math.max(0, Math.ceil(ms));
  return types.isDate(time) ? { waitUntilMs: fromZero } : { waitMs: fromZero };
}

/** Reads a length of time. Unlike `deadlineOf`, it refuses a Date. */
export function durationMs(what: string, time: unknown): number {
  const ms = typeof time === 'string' ? parseDuration(time) : time;
  if (typeof ms !== 'number' || !Number.isFinite(ms) || ms < 0)
    throw new TypeError(`${what} must be a duration such as '90s', or milliseconds, not ${shown(time)}.`);
  return Math.ceil(ms);
}

export function timeoutOf(name: string, options: unknown): Deadline {
  const { timeout } = optionsOf(`the wait for ${name}`, options, ['timeout'], "{ timeout: '3d' }");
  return timeout === undefined ? {} : deadlineOf(`The timeout of the wait for ${name}`, timeout);
}

export function childOptionsOf(name: string, options: unknown): ChildOptions {
  const known = ['memoryMib', 'tags', 'concurrencyKey', 'detached'];
  const { memoryMib, tags, concurrencyKey, detached } = optionsOf(
    `the child run of ${name}`,
    options,
    known,
    '{ detached: true }',
  );
  const check = (option: string, value: unknown, isValid: boolean, wanted: string): void => {
    if (value !== undefined && !isValid)
      throw new TypeError(`The ${option} of the child run of ${name} must be ${wanted}, not ${shown(value)}.`);
  };
  const text = `1 to ${MAX_TEXT_LENGTH} characters, with no NUL or lone surrogate`;
  const isMemory = Number.isInteger(memoryMib) && Number(memoryMib) >= 1 && Number(memoryMib) <= MAX_MEMORY_MIB;
  // The copy has no holes, and the caller cannot change it before it is sent.
  const tagList = Array.isArray(tags) ? [...(tags as unknown[])] : undefined;
  const areTags = tagList !== undefined && tagList.length <= MAX_TAGS && tagList.every(isText);
  check('memoryMib', memoryMib, isMemory, `a whole number from 1 to ${MAX_MEMORY_MIB}`);
  check('tags', tags, areTags, `a list of at most ${MAX_TAGS} strings of ${text}`);
  check('concurrencyKey', concurrencyKey, isText(concurrencyKey), `a string of ${text}`);
  check('option detached', detached, typeof detached === 'boolean', 'true or false');
  return { memoryMib, tags: tagList, concurrencyKey, detached } as ChildOptions;
}

function optionsOf(what: string, options: unknown, known: string[], example: string): Record<string, unknown> {
  if (options === undefined) return {};
  if (typeof options !== 'object' || options === null || Array.isArray(options) || types.isDate(options))
    throw new TypeError(`The options of ${what} must be like ${example}, not ${shown(options)}.`);
  const unknown = Object.keys(options).find((option) => !known.includes(option));
  if (unknown !== undefined)
    throw new TypeError(
      `There is no option ${unknown} for ${what}. It takes ${new Intl.ListFormat('en-GB').format(known)}.`,
    );
  return options as Record<string, unknown>;
}

function isText(value: unknown): boolean {
  return (
    typeof value === 'string' &&
    value !== '' &&
    value.length <= MAX_TEXT_LENGTH &&
    value.isWellFormed() &&
    !value.includes('\0')
  );
}

function shown(value: unknown): string {
  return inspect(value, { maxStringLength: 60, maxArrayLength: 12, breakLength: Infinity });
}
