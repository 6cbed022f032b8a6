import { closest, distance } from 'fastest-levenshtein';
import type { z } from 'zod';

const DAY_MS = 86_400_000;
/** Node fires a longer timer at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;
const MAX_DAYS = 36_500;

/** What the CLI and the SDKs read, and what Kubernetes sets for a Service whose name begins with `berthage`. */
const OF_OTHER_PROGRAMS = ['BERTHAGE_URL', 'BERTHAGE_TOKEN', 'BERTHAGE_DATA_DIR', 'BERTHAGE_MAX_CAPACITY_FILE_BYTES'];
const SERVICE_LINK = /_SERVICE_(HOST|PORT)(_|$)|_PORT_\d+_(TCP|UDP)/;

/** A reason that the server cannot start, which its operator can mend. */
export class StartupError extends Error {}

/** Each variable that has been read, with its default. It is complete once `Settings` has been constructed. */
export const settingDefaults = new Map<string, string | number | readonly string[] | undefined>();

/** What is wrong with the values that have been read. They are reported together, so that one restart can mend them all. */
const problems = new Set<string>();

/** Notes a problem, and returns a stand-in value with which the reading can go on. */
export function refuse<Value>(problem: string, standIn: Value): Value {
  problems.add(problem);
  return standIn;
}

/** For a reader that throws a `StartupError`. */
export function refuseIfThrown(readOrThrow: () => unknown): void {
  try {
    readOrThrow();
  } catch (error) {
    if (!(error instanceof StartupError)) throw error;
    problems.add(error.message);
  }
}

/** Throws the problems that have been noted, one to a line. */
export function throwIfRefused(): void {
  const lines = [...problems];
  problems.clear();
  if (lines.length > 0) throw new StartupError(lines.join('\n'));
}

function read(name: string, fallback?: string | number | readonly string[]): string | undefined {
  settingDefaults.set(name, fallback ?? settingDefaults.get(name));
  return process.env[name]?.trim() || undefined;
}

/** A sentence for each `BERTHAGE_` variable that nothing reads. Not an error, so that a newer version's setting stops no older server. */
export function misspeltSettings(): string[] {
  const known = [...settingDefaults.keys(), ...OF_OTHER_PROGRAMS];
  return Object.entries(process.env)
    .filter(([name]) => /^BERTHAGE_/i.test(name) && !known.includes(name))
    .filter(([name, value]) => !SERVICE_LINK.test(name) && !(name.endsWith('_PORT') && value?.startsWith('tcp://')))
    .map(([name]) => {
      const upper = name.toUpperCase();
      const nearest = known.find((other) => upper === `BERTHAGE_${other}`) ?? closest(upper, known);
      const isNear = upper.endsWith(nearest) || distance(upper, nearest) <= (nearest.length - 'BERTHAGE_'.length) / 2;
      return `${name} is not a setting, and has no effect.${isNear ? ` Did you mean ${nearest}?` : ''}`;
    });
}

export function optionalText(name: string): string | undefined {
  return read(name);
}

export function text(name: string, fallback: string): string {
  return read(name, fallback) ?? fallback;
}

export function optionalWhole(name: string, min = 1): number | undefined {
  const value = read(name);
  if (value === undefined) return undefined;
  if (/^\d{1,15}$/.test(value) && Number(value) >= min) return Number(value);
  return refuse(`${name} must be a whole number of at least ${min}, not "${value}".`, min);
}

export function whole(name: string, fallback: number, min = 1): number {
  read(name, fallback);
  return optionalWhole(name, min) ?? fallback;
}

export function timerMs(name: string, fallback: number, min = 1): number {
  const value = whole(name, fallback, min);
  if (value <= MAX_TIMER_MS) return value;
  return refuse(`${name} must be at most ${MAX_TIMER_MS}, which is 24 days, not "${value}".`, fallback);
}

/** Given in days, which may have a fraction. Returns milliseconds. */
export function days(name: string, fallback: number, min = 0): number {
  const value = read(name, fallback) ?? String(fallback);
  const count = /^\d+(\.\d+)?$/.test(value) ? Number(value) : 0;
  if (count > 0 && count >= min && count <= MAX_DAYS) return Math.ceil(count * DAY_MS);
  const range = min > 0 ? `from ${min} to ${MAX_DAYS}` : `above 0 and at most ${MAX_DAYS}, such as 30 or 0.5`;
  return refuse(`${name} must be a number of days ${range}, not "${value}".`, fallback * DAY_MS);
}

export function optionalRatio(name: string): number | undefined {
  const value = read(name);
  if (value === undefined) return undefined;
  if (/^\d{1,6}(\.\d{1,6})?$/.test(value) && Number(value) >= 1) return Number(value);
  return refuse(`${name} must be a number of at least 1, such as 4 or 2.5, not "${value}".`, 1);
}

export function choice<const Choice extends string>(name: string, choices: readonly [Choice, ...Choice[]]): Choice {
  const value = text(name, choices[0]);
  const chosen = choices.find((option) => option === value);
  return chosen ?? refuse(`${name} must be ${choices.join(' or ')}, not "${value}".`, choices[0]);
}

/** `check` looks at the rest of a URL whose scheme fits, and throws a `StartupError`. */
export function optionalUrl(name: string, schemes: string[], check?: (url: string) => unknown): string | undefined {
  const value = read(name);
  if (value === undefined) return undefined;
  const beginnings = schemes.map((scheme) => `${scheme}://`);
  // The value is left out of the message, since it may hold a password.
  if (!beginnings.some((beginning) => value.startsWith(beginning)))
    return refuse(`${name} must start with ${beginnings.join(' or ')}.`, value);
  refuseIfThrown(() => check?.(value));
  return value;
}

export function list(name: string, fallback: string[] = []): string[] {
  return (
    read(name, fallback)
      ?.split(/[\s,]+/)
      .filter(Boolean) ?? fallback
  );
}

export function json<Value>(name: string, schema: z.ZodType<Value>, example: string): Value | undefined {
  const value = read(name);
  try {
    return value === undefined ? undefined : schema.parse(JSON.parse(value));
  } catch {
    return refuse<Value | undefined>(
      `${name} must be JSON such as ${example}, not ${value?.replace(/\s+/g, ' ') ?? ''}.`,
      undefined,
    );
  }
}
