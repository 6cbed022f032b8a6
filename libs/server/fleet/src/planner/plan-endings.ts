import { formatDuration } from '@berthage/contracts';
import { type Action, drain, type FleetState, type LiveWorker, type Stop } from './fleet-state';

const UNPACK_TIMEOUT_MS = 10 * 60_000;
const CROWDED_WHILE_IDLE_MS = 3000;
/** A process that never exits by itself uses all its time to clean up, so a long grace must not make each rollout as long. */
const MAX_CLEAN_UP_MS = 30_000;

/** Ends the evidence of a worker that got as far as calling `serve`. */
export const NEVER_CLAIMED = ': it registered, but never asked for runs';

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
  const stop = (reason: string): Stop => ({ kind: 'stop', workerId: worker.id, isIdle: worker.runs === 0, reason });

  if (worker.status === 'starting') {
    if (!isPast(readyDeadline(state, worker))) return undefined;
    return {
      kind: 'give_up',
      workerId: worker.id,
      reason: `it did not become ready within ${formatDuration(timing.readyTimeoutMs)}${worker.hasRegistered ? NEVER_CLAIMED : ''}`,
    };
  }
  if (worker.status === 'draining') {
    if (worker.runs === 0) return { ...stop('it holds no run'), isCleaningUp: isCleaningUp(state, worker) };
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
  // An idle worker goes at once, so that it cannot take the very run for which the ceiling was set.
  if (worker.hasStaleHeapLimit && (worker.runs === 0 || worker.placement !== null))
    return drain(worker, null, 'its heap limit does not follow the escalation ceiling');
  const idleAndCrowded =
    worker.runs === 0 &&
    isPast(worker.crowdedSince, CROWDED_WHILE_IDLE_MS) &&
    isPast(worker.lastBusyAt, CROWDED_WHILE_IDLE_MS);
  return idleAndCrowded ? drain(worker, null, 'it stays short of memory while idle') : undefined;
}

/**
 * The code after `serve` gets the short grace, counted from when the worker was first seen with no run. SIGTERM has to
 * wait as well, because the SDK no longer handles it once `serve` has returned.
 */
function isCleaningUp({ now, settings }: FleetState, worker: LiveWorker): boolean {
  const idleSince = worker.stopRequestedAt ?? now;
  // A rollout may have given it a longer grace than the environment's.
  const graceEndsAt = Math.max(idleSince + settings.drainGraceMs, worker.stopAfter ?? 0);
  const endsAt = Math.min(graceEndsAt, idleSince + MAX_CLEAN_UP_MS, worker.killAfter ?? Infinity);
  return worker.readyAt !== null && now < endsAt;
}
