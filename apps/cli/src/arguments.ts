import { readFileSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import {
  InputError,
  MAX_WAIT_MS,
  parseDuration,
  parseTypedCpu,
  parseTypedMemory,
  RawJson,
  rawMembers,
} from '@berthage/contracts';
import { type Command, InvalidArgumentError } from 'commander';
import { UsageFailure } from './failure';
import type { Invocation } from './invocation';

export function wholeNumber(text: string): number {
  if (!/^\d{1,15}$/.test(text.trim())) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

export function durationMs(text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined)
    throw new InvalidArgumentError('It must be a time with its unit, such as 500ms, 10s, 5m or 2h.');
  return ms;
}

/** Reads a duration from now, or a date with a time. A time with no offset is this machine's local time. */
export function startTime(text: string): string {
  const fromNowMs = parseDuration(text);
  const time = fromNowMs === undefined ? parseDateTime(text.trim()) : Date.now() + fromNowMs;
  if (Number.isNaN(time))
    throw new InvalidArgumentError('It must be a time such as 2030-01-31T09:00Z, or a duration such as 90s, 2h or 3d.');
  if (time > Date.now() + MAX_WAIT_MS) throw new InvalidArgumentError('It must be within 366 days.');
  return new Date(time).toISOString();
}

/** Parses strictly. `Date.parse` alone finds a date in almost any text, and takes 30 February for a day in March. */
function parseDateTime(text: string): number {
  const day = /^(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?$/i.exec(text)?.[1];
  return day !== undefined && new Date(day).getUTCDate() === Number(day.slice(-2)) ? Date.parse(text) : NaN;
}

/** Wraps a parser so that commander puts the flag's name in front of its error message. */
export function argument<Value>(read: (text: string) => Value): (text: string) => Value {
  return (text) => {
    try {
      return read(text);
    } catch (error) {
      throw error instanceof InputError ? new InvalidArgumentError(error.message) : error;
    }
  };
}

export const memoryMib = argument((text) => Math.ceil(parseTypedMemory(text)));
export const cpuMillis = argument((text) => parseTypedCpu(text, { mayBeZero: true }));

export interface ScaleOptions {
  minReplicas?: number;
  maxReplicas?: number;
  concurrency?: number;
}

export function withScaleOptions(command: Command): Command {
  return command
    .option('--min-replicas <n>', 'the fewest workers; 0 scales to zero', wholeNumber)
    .option('--max-replicas <n>', 'the most workers', wholeNumber)
    .option('--concurrency <n>', 'runs per worker', wholeNumber);
}

export function withDrainTimeout(command: Command): Command {
  return command.option(
    '--drain-timeout <time>',
    'stop each old worker after this long, whatever it is doing',
    durationMs,
  );
}

export function gracesOf({ drainTimeout }: { drainTimeout?: number }): {
  drainGraceMs?: number;
  unsafeDrainGraceMs?: number;
} {
  return { drainGraceMs: drainTimeout, unsafeDrainGraceMs: drainTimeout };
}

export function withSince(command: Command): Command {
  return command.option('--since <time>', 'how far to look back, such as 12h or 30d (default: 7d)', durationMs);
}

export function fromOf({ since }: { since?: number }): string | undefined {
  return since === undefined ? undefined : new Date(Math.max(0, Date.now() - since)).toISOString();
}

/** `-` is standard input. */
export async function readText(invocation: Invocation, path: string): Promise<string> {
  let bytes: Buffer;
  try {
    bytes = path === '-' ? await buffer(invocation.io.stdin) : readFileSync(invocation.path(path));
  } catch (error) {
    throw new UsageFailure(`Cannot read ${path}: ${(error as Error).message}`);
  }
  const text = (await import('./text-file')).decodeTextFile(bytes);
  if (text === undefined)
    throw new UsageFailure(`${path === '-' ? 'Standard input' : path} is not UTF-8 or UTF-16 text.`);
  return text;
}

function checkJson(text: string, what: string): RawJson {
  try {
    JSON.parse(text);
  } catch (error) {
    throw new UsageFailure(`${what} is not JSON: ${(error as Error).message}`);
  }
  return new RawJson(text.trim());
}

/** JSON given in place, as `@FILE`, or as `-`. It is sent as written, so that large numbers stay whole. */
export async function jsonArgument(
  invocation: Invocation,
  flag: string,
  value: string | undefined,
): Promise<RawJson | undefined> {
  if (value === undefined) return undefined;
  return checkJson(
    value === '-' || value.startsWith('@') ? await readText(invocation, value.replace(/^@/, '')) : value,
    flag,
  );
}

/** A JSON array, or one JSON value on each line. */
export async function jsonList(invocation: Invocation, path: string): Promise<RawJson[]> {
  const text = await readText(invocation, path);
  const source = path === '-' ? 'standard input' : path;
  const lines = text.split(/\r\n?|\n/);
  const filled = lines.filter((line) => line.trim() !== '');
  const isArray = text.trimStart().startsWith('[') && (filled.length === 1 || !isJson(filled[0] ?? ''));
  const values = isArray
    ? [...rawMembers(checkJson(text, source).text).values()].map((member) => new RawJson(member))
    : lines.flatMap((line, at) => (line.trim() === '' ? [] : checkJson(line, `Line ${at + 1} of ${source}`)));
  if (values.length === 0)
    throw new UsageFailure(`${source} holds no inputs. Write a JSON array, or one JSON value on each line.`);
  return values;
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
