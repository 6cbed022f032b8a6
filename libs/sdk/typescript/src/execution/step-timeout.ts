import { durationMs } from './wait-checks.js';

/** A timer cannot be set much further off. */
const MAX_TIMEOUT_MS = 24 * 86_400_000;
const DEFAULT_GRACE_MS = 5000;

/** When the next grace ends, by `process.hrtime`, or 0. The monitor's thread watches it, for code that never yields. */
export const nextGraceEnd = new BigInt64Array(new SharedArrayBuffer(8));
const graces = new Set<{ endsAt: bigint }>();

export class StepTimeout extends Error {
  override readonly name = 'TimeoutError';
  readonly code = 'STEP_TIMED_OUT';
}

export function stepTimeoutMs(name: string, timeout: unknown): number | undefined {
  if (timeout === undefined) return undefined;
  const ms = durationMs(`The timeout of ${name}`, timeout);
  if (ms === 0 || ms > MAX_TIMEOUT_MS) throw new RangeError(`The timeout of ${name} must be from 1 ms to 24 days.`);
  return ms;
}

/** Calls `onTimeout` and, after the grace, `onOverdue`, unless the function that it gives is called first. */
export function watchTimeout(
  timeoutMs: number,
  graceMs: number | undefined,
  onTimeout: () => void,
  onOverdue: () => void,
): () => void {
  const overdueMs = Math.min(timeoutMs + (graceMs ?? DEFAULT_GRACE_MS), 2 ** 31 - 1);
  const grace = { endsAt: process.hrtime.bigint() + BigInt(overdueMs) * 1_000_000n };
  const stop = (): void => {
    timers.forEach(clearTimeout);
    graces.delete(grace);
    publish();
  };
  const timers = [
    setTimeout(onTimeout, timeoutMs),
    setTimeout(() => {
      stop();
      onOverdue();
    }, overdueMs),
  ];
  graces.add(grace);
  publish();
  return stop;
}

function publish(): void {
  let next = 0n;
  for (const { endsAt } of graces) if (next === 0n || endsAt < next) next = endsAt;
  Atomics.store(nextGraceEnd, 0, next);
}
