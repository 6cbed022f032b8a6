import { formatDuration } from '@berthage/contracts';
import { type Action, drain, type FleetState, type LiveWorker } from './fleet-state';

const UNPACK_TIMEOUT_MS = 10 * 60_000;
const CROWDED_WHILE_IDLE_MS = 3000;

/** What each worker's own condition calls for, whatever the environment wants. */
export function planEndings(state: FleetState): Action[] {
  return state.workers.flatMap((worker) => endingOf(state, worker) ?? []);
}

function endingOf({ now, timing, settings, apiUpSince }: FleetState, worker: LiveWorker): Action | undefined {
  const isPast = (time: number | null, byMs = 0): boolean => time !== null && now >= time + byMs;
  const stop = (reason: string): Action => ({ kind: 'stop', workerId: worker.id, isIdle: worker.runs === 0, reason });

  if (worker.status === 'starting') {
    const since = worker.launchedAt ?? worker.createdAt + UNPACK_TIMEOUT_MS;
    if (apiUpSince === null || !isPast(Math.max(since, apiUpSince), timing.readyTimeoutMs)) return undefined;
    return {
      kind: 'give_up',
      workerId: worker.id,
      reason: `it did not become ready within ${formatDuration(timing.readyTimeoutMs)}`,
    };
  }
  if (worker.status === 'draining') {
    if (worker.runs === 0) return stop('it holds no run');
    if (isPast(worker.killAfter)) return stop('the long grace is over');
    if (isPast(worker.stopAfter) && worker.unsafeCalls === 0)
      return stop('the short grace is over, and no unsafe call is open');
  }
  if (worker.stopAfter === null && isPast(worker.holdsEndedRunSince, timing.cancelGraceMs)) {
    return drain(worker, settings, 'it has not let go of a run that was cancelled or timed out');
  }
  const idleAndCrowded =
    worker.runs === 0 &&
    isPast(worker.crowdedSince, CROWDED_WHILE_IDLE_MS) &&
    isPast(worker.lastBusyAt, CROWDED_WHILE_IDLE_MS);
  return idleAndCrowded ? drain(worker, null, 'it stays short of memory while idle') : undefined;
}
