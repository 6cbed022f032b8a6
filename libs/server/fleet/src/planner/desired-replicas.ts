import type { Placement } from '@berthage/workers';
import { type Backlog, type FleetState, type LiveWorker, mainWorkers } from './fleet-state';

/**
 * How many main workers the environment's load calls for, within its minimum and maximum. At a concurrency of 10,
 * 12 running and 9 queued runs make 21, which need 3 workers. If memory lets a worker hold only 2 of them, then
 * 2 running and 7 queued runs need 5.
 */
export function desiredReplicas(state: FleetState): number {
  const { minReplicas, maxReplicas, concurrency } = state.settings;
  const queued = ordinaryBacklog(state).reduce((runs, backlog) => runs + backlog.queued, 0);
  const workers = mainWorkers(state);
  const places = placesPerWorker(workers, concurrency);
  // A worker that is short of memory claims no more runs, so while runs are queued it counts as full.
  const isFull = (worker: LiveWorker): boolean => queued > 0 && (worker.crowdedSince !== null || worker.isPassingOver);
  const running = workers.reduce((runs, worker) => runs + (isFull(worker) ? concurrency : worker.runs), 0);
  // The queued runs are counted in slots: each takes as many as its share of a worker.
  const slots = running + Math.ceil((queued * concurrency) / places);
  return Math.min(maxReplicas, Math.max(minReplicas, Math.ceil(slots / concurrency)));
}

/** How many runs such workers really hold at once, going by those whose memory is full. */
export function placesPerWorker(workers: readonly LiveWorker[], slots: number): number {
  const full = workers.filter(({ isPassingOver, runs }) => isPassingOver && runs > 0);
  return full.length === 0 ? slots : Math.min(slots, full.reduce((total, { runs }) => total + runs, 0) / full.length);
}

/** The queued runs that need no side worker. */
export function ordinaryBacklog(state: FleetState): Backlog[] {
  return state.backlog.filter((backlog) => isOrdinary(state, backlog));
}

/** Whether the environment's own workers can serve a placement. In mid-rollout they run either artifact. */
export function isOrdinary({ rollingOut, active }: FleetState, { artifactId, size, maxSharing }: Placement): boolean {
  return (
    size === null && maxSharing === null && [null, rollingOut?.artifactId, active?.artifactId].includes(artifactId)
  );
}
