import { isSpare } from '@berthage/workers';
import { type FleetState, type LiveWorker, mainWorkers, type Timing } from './fleet-state';
import { readyDeadline } from './plan-endings';
import type { HostState } from './plan-on-host';
import { backOffEndsAt } from './start-failures';

// Claiming and finishing a run ask for no job, which keeps them cheap, and nor does room that comes free in a quota.
// An environment that waits for such a change polls for it.
export const FAST_POLL_MS = 500;
export const SLOW_POLL_MS = 3000;

/** A backlog that is older than this has already had its workers started, or cannot get any. */
const NEW_BACKLOG_MS = 5000;

/** Submitting asks for a reconcile only now and then, so one more must follow the last run of a burst. */
const BURST_MS = 1000;

/** When the plan may next change with no event to say so. Null if only an event can change it. */
export function nextReconcileAt(state: FleetState, host: Pick<HostState, 'parked' | 'heldBackSince'>): number | null {
  const { now, timing, settings, workers, rollingOut, active } = state;
  const mains = mainWorkers(state);
  const backlog = (rollingOut ?? active) ? state.backlog : [];
  const minReplicas = active ? settings.minReplicas : 0;
  const canScale = settings.minReplicas < settings.maxReplicas;
  // A worker asks for a job when it becomes ready or exits, so a rollout need not poll for either.
  const awaitsItsWorker = mains.some(
    ({ status, deploymentId }) => status === 'starting' && deploymentId === rollingOut?.id,
  );

  const pollsFast =
    (rollingOut !== null && !awaitsItsWorker) ||
    host.heldBackSince !== null ||
    workers.some((worker) => needsPolling(state, worker)) ||
    backlog.some(({ waitingSince }) => now - waitingSince < NEW_BACKLOG_MS) ||
    (canScale && mains.some(({ lastBusyAt }) => lastBusyAt !== null && now - lastBusyAt < BURST_MS));
  const pollsSlowly =
    rollingOut !== null ||
    backlog.length > 0 ||
    (settings.spareWorker && mains.length > 0 && !workers.some(({ placement }) => isSpare(placement))) ||
    mains.length + host.parked.length !== minReplicas ||
    mains.some(({ deploymentId, hasStaleHeapLimit }) => deploymentId !== active?.id || hasStaleHeapLimit);
  const scaleDownCandidates = mains.length > minReplicas ? mains : [];

  return earliestAfter(now, [
    pollsFast ? now + FAST_POLL_MS : null,
    pollsSlowly ? now + SLOW_POLL_MS : null,
    ...workers.flatMap((worker) => graceDeadlines(timing, worker)),
    ...workers.map((worker) => (worker.status === 'starting' ? readyDeadline(state, worker) : null)),
    ...state.recentExits.map((exit) => backOffEndsAt(state, exit)),
    ...scaleDownCandidates
      .flatMap(({ readyAt, lastBusyAt }) => [readyAt, lastBusyAt])
      .map((since) => after(since, timing.scaleDownAfterMs)),
  ]);
}

function needsPolling({ apiUpSince }: FleetState, worker: LiveWorker): boolean {
  // The start-up deadline is known only once the worker has been launched and an api process is up.
  if (worker.status === 'starting') return worker.launchedAt === null || apiUpSince === null;
  const isSideWorker = worker.placement !== null && !isSpare(worker.placement);
  return worker.status === 'draining' || isSideWorker || worker.crowdedSince !== null;
}

/** When a worker's time to drain, or to let go of a cancelled run, is over. */
export function graceDeadlines({ cancelGraceMs }: Timing, worker: Omit<LiveWorker, 'size'>): (number | null)[] {
  return [worker.stopAfter, worker.killAfter, after(worker.holdsEndedRunSince, cancelGraceMs)];
}

export function earliestAfter(now: number, times: readonly (number | null)[]): number | null {
  const future = times.filter((time): time is number => time !== null && time > now);
  return future.length === 0 ? null : Math.min(...future);
}

function after(time: number | null, ms: number): number | null {
  return time === null ? null : time + ms;
}
