import { formatDuration } from '@berthage/contracts';
import { type Action, drain, type FleetState, type LiveWorker } from './fleet-state';

const UNPACK_TIMEOUT_MS = 10 * 60_000;
const CROWDED_WHILE_IDLE_MS = 3000;

/** What each worker's own condition calls for, whatever the environment wants. */
export function planEndings(state: FleetState): Action[] {
  return state.workers.flatMap((worker) => endingOf(state, worker) ?? []);
}

/** When a starting worker is given up. Null while no api process is up, since the worker could not report that it is ready. */
export function readyDeadline(
  { timing, apiUpSince }: FleetState,
  { launchedAt, createdAt }: LiveWorker,
): number | null {
  if (apiUpSince === null) return null;
  return Math.max(launchedAt ?? createdAt + UNPACK_TIMEOUT_MS, apiUpSince) + timing.readyTimeoutMs;
}

function endingOf(state: FleetState, worker: LiveWorker): Action | undefined {
  const { now, timing, settings, rollingOut } = state;
  const isPast = (time: number | null, byMs = 0): boolean => time !== null && now >= time + byMs;
  const stop = (reason: string): Action => ({ kind: 'stop', workerId: worker.id, isIdle: worker.runs === 0, reason });

  if (worker.status === 'starting') {
    if (!isPast(readyDeadline(state, worker))) return undefined;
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
  // A main worker that lets its open steps finish, however long they take, would keep its place from the rollout.
  const isLeavingSlowly = worker.status === 'draining' && worker.stopAfter === null && worker.placement === null;
  if (isLeavingSlowly && rollingOut && worker.deploymentId !== rollingOut.id)
    return drain(worker, rollingOut.graces, 'a rollout needs its place');
  const idleAndCrowded =
    worker.runs === 0 &&
    isPast(worker.crowdedSince, CROWDED_WHILE_IDLE_MS) &&
    isPast(worker.lastBusyAt, CROWDED_WHILE_IDLE_MS);
  return idleAndCrowded ? drain(worker, null, 'it stays short of memory while idle') : undefined;
}
