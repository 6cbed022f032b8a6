import { isSpare } from '@berthage/workers';
import type { FleetState, Goal } from './fleet-state';
import { lanesOf } from './plan-side-workers';
import { isBackingOff } from './start-failures';

/**
 * How many main workers the suspects leave room for. Usually that is the maximum, and suspects take turns in the one place
 * beyond it. When workers keep dying, suspects come faster than one place serves them. So once they have waited
 * `placeWaitMs`, they may have up to half of the places: at max 7, with 6 waiting to run alone, 4 main workers are left.
 */
export function placesForMainWorkers(state: FleetState, base: Goal): number {
  const { now, timing, settings, workers, rollingOut } = state;
  const overdue = [...lanesOf(state, base).values()].filter(
    (lane) =>
      lane.size === null &&
      lane.maxSharing !== null &&
      now - lane.waitingSince >= timing.placeWaitMs &&
      !isBackingOff(state, { deploymentId: base.id, placement: lane }),
  );
  if (overdue.length === 0) return settings.maxReplicas;

  // A side worker that is still starting is left out, since the runs that it will take are counted in the queue.
  const serving = workers.filter(({ placement, status }) => placement && !isSpare(placement) && status !== 'starting');
  const needed = overdue.reduce(
    (total, { queued, maxSharing }) => total + Math.ceil(queued / Math.min(settings.concurrency, maxSharing ?? 1)),
    serving.length + Number(rollingOut !== null),
  );
  return Math.max(settings.minReplicas, Math.ceil(settings.maxReplicas / 2), settings.maxReplicas + 1 - needed);
}
