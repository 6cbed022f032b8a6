import { beyond, fitsWithin, sum } from '@berthage/deployments';
import { type Action, drain, type FleetState, type Goal } from './fleet-state';
import { makeWayForRollout } from './make-way-for-rollout';
import { planEndings } from './plan-endings';
import { planMainWorkers } from './plan-main-workers';
import { planSideWorkers } from './plan-side-workers';
import { rolloutStall } from './rollout-stall';
import { sharePlaces } from './share-places';
import { rolloutFailure } from './start-failures';

/** The next safe steps from the workers that are to the workers that are wanted. Apply them, and ask again. */
export function planFleet(seen: FleetState): Action[] {
  const endings = planEndings(seen);
  const state = afterEndings(seen, endings);
  const { rollingOut, active } = state;
  const goal = rollingOut ?? active;
  if (goal === null) {
    const undrained = state.workers.filter(({ stopAfter }) => stopAfter === null);
    return [...endings, ...undrained.map((worker) => drain(worker, state.settings, 'the environment is not running'))];
  }

  const error = rollingOut && rolloutFailure(state, rollingOut);
  if (error) return [...endings, { kind: 'fail', error, reason: error.message }];

  const base = active ?? goal;
  const main = planMainWorkers(state, goal);
  const side = planSideWorkers(state, base);
  const drains = [...main.drains, ...side.drains];
  if (main.rolloutIsDone)
    return [
      ...endings,
      ...main.drains,
      { kind: 'activate', reason: 'its workers are ready, and the old ones are leaving' },
    ];
  const steps = [
    ...endings,
    ...drains,
    ...skippedEscalations(state, base),
    ...sharePlaces(state, [...main.startRequests, ...side.startRequests], main.wanted, drains),
  ];
  steps.push(...makeWayForRollout(state, main.startRequests, steps));
  const stall = rollingOut && steps.length === 0 && rolloutStall(state, rollingOut);
  return stall ? [{ kind: 'fail', error: stall, reason: stall.message }] : steps;
}

/** A worker that leaves for its own condition must not be counted on, as a replacement or as one that is kept. */
function afterEndings(state: FleetState, endings: readonly Action[]): FleetState {
  const drained = new Set(endings.flatMap((action) => (action.kind === 'drain' ? action.workerId : [])));
  const workers = state.workers.map((worker) =>
    drained.has(worker.id) ? { ...worker, status: 'draining' as const } : worker,
  );
  return { ...state, workers };
}

/**
 * Escalation is skipped where the environment has since grown as large, or where the quota would have no room even
 * after this environment's own larger workers had gone.
 */
function skippedEscalations({ backlog, workers, roomToReserve }: FleetState, base: Goal): Action[] {
  const room = sum([
    roomToReserve,
    ...workers.map(({ placement, size, grownSize }) =>
      beyond(grownSize ?? (placement?.size ? size : base.size), base.size),
    ),
  ]);
  return backlog
    .filter(
      ({ escalated, size }) =>
        escalated &&
        size !== null &&
        (size.memoryMib <= base.size.memoryMib || !fitsWithin(beyond(size, base.size), room)),
    )
    .map(({ artifactId, size, maxSharing }) => ({
      kind: 'skip_escalation',
      placement: { artifactId, size, maxSharing },
      reason: 'the size is no longer larger, or the quota has no room',
    }));
}
