import type { Attempt, WaitingFor } from './runs';

const AWAITED: Partial<Record<WaitingFor, string>> = {
  signal: 'a signal',
  children: 'its children',
  time: 'a set time',
  concurrency_limit: 'room under its concurrency limit',
};

/** Words that follow "waiting for". */
export function formatWaitingFor(waitingFor: WaitingFor): string {
  return AWAITED[waitingFor] ?? waitingFor.replaceAll('_', ' ');
}

/** How an attempt ended, for people, to whom a wait is not a planned stop. */
export function endOfAttempt({ endReason, endedInWait }: Attempt): string {
  return endedInWait ? 'left_to_wait' : (endReason ?? 'running');
}
