import type { Placement } from '@berthage/workers';
import { type Backlog, type FleetState, mainWorkers } from './fleet-state';

/**
 * How many main workers the environment's load calls for, within its minimum and maximum. At a concurrency of 10,
 * 12 running and 9 queued runs make 21, which need 3 workers.
 */
export function desiredReplicas(state: FleetState): number {
  const { minReplicas, maxReplicas, concurrency } = state.settings;
  const queued = ordinaryBacklog(state).reduce((runs, backlog) => runs + backlog.queued, 0);
  // A worker that is short of memory claims no more runs, so while runs are queued it counts as full.
  const running = mainWorkers(state).reduce(
    (runs, worker) => runs + (queued > 0 && worker.crowdedSince !== null ? concurrency : worker.runs),
    0,
  );
  return Math.min(maxReplicas, Math.max(minReplicas, Math.ceil((queued + running) / concurrency)));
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
