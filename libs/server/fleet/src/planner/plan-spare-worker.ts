import { sameNumbers } from '@berthage/catalogue';
import { fitsWithin, NOTHING, sum } from '@berthage/deployments';
import { isSpare, SPARE } from '@berthage/workers';
import { desiredReplicas, ordinaryBacklog } from './desired-replicas';
import { type Action, drain, type FleetState, type LiveWorker, mainWorkers, type Start } from './fleet-state';
import { planEndings } from './plan-endings';
import { planFleet } from './plan-fleet';
import { exitsLike, isBackingOff, isLoneKill } from './start-failures';

/** A spare worker has never had a run, so it has nothing to finish. */
const NO_GRACE = { drainGraceMs: 0, unsafeDrainGraceMs: 0 };
const NEXT_KILL_WITHIN_MS = 30_000;

/**
 * Whether a heavy run has just killed a worker that it shared, and the load may hold more like it. The environment then
 * keeps a spare worker though it has not asked for one, so that the next one's neighbours do not wait for a start.
 */
export function expectsAnotherKill(state: FleetState): boolean {
  const hadSharedKill = state.recentExits.some(
    ({ placement, exit, runsAtExit, exitedAt }) =>
      placement === null &&
      exit.verdict === 'oom' &&
      (runsAtExit ?? 0) > 1 &&
      state.now - exitedAt < NEXT_KILL_WITHIN_MS,
  );
  const isFull = ({ runs }: LiveWorker): boolean => runs >= state.settings.concurrency;
  return hadSharedKill && (ordinaryBacklog(state).length > 0 || mainWorkers(state).some(isFull));
}

/**
 * `planFleet`, in an environment that may keep a spare worker in a free place. The plan is made as if that place were empty.
 * If it starts a worker like the spare, the spare becomes that worker. If it needs the place for anything else, the spare leaves.
 */
export function planWithSpareWorker(state: FleetState): Action[] {
  const spare = state.workers.find(({ placement, status }) => isSpare(placement) && status !== 'draining');
  if (spare === undefined) {
    const planned = planFleet(state);
    return planned.length > 0 ? planned : startSpare(state);
  }

  // Once the spare is draining, the next pass plans around it as around any side worker that is leaving.
  const endings = planEndings(state);
  if (endings.some((action) => 'workerId' in action && action.workerId === spare.id)) return endings;
  const leave = (reason: string): Action[] => [...endings, drain(spare, NO_GRACE, reason)];
  if (!wantsSpare(state) || spare.deploymentId !== state.active?.id) return leave('no such spare worker is wanted now');

  const asIfEmpty = planFleet({
    ...state,
    workers: state.workers.filter((worker) => worker !== spare),
    roomToRun: sum([state.roomToRun, spare.size]),
  });
  const planned = state.isSpareUnasked ? withoutLoneTriesInItsPlace(state, asIfEmpty) : asIfEmpty;
  const starts = planned.filter((action) => action.kind === 'start');
  const taken = startToReplace(state, spare, starts);
  if (taken) {
    const { placement, reason } = taken;
    return planned.map((action) =>
      action === taken ? { kind: 'assign_spare', workerId: spare.id, placement, reason } : action,
    );
  }
  return fitBeside(state, starts) ? planned : leave('another worker needs its place');
}

/**
 * A spare that is kept for the next kill's neighbours is not given up to runs that keep dying alone. Those get its place
 * once it has been used, or when no more kills are expected.
 */
function withoutLoneTriesInItsPlace(state: FleetState, planned: Action[]): Action[] {
  const starts = planned.filter((action) => action.kind === 'start');
  if (fitBeside(state, starts)) return planned;
  return planned.filter(
    (action) =>
      action.kind !== 'start' ||
      action.placement?.size !== null ||
      !isLoneKill(exitsLike(state, action.deploymentId, action.placement)[0]),
  );
}

/** An environment that has scaled to zero keeps none, since it is meant to cost nothing. */
function wantsSpare(state: FleetState): boolean {
  const isInUse = mainWorkers(state).length > 0 || state.backlog.length > 0 || desiredReplicas(state) > 0;
  return state.settings.spareWorker && state.rollingOut === null && isInUse;
}

/** It waits until no other worker is starting or leaving, so that it takes neither their CPU nor their place. */
function startSpare(state: FleetState): Start[] {
  const { active, workers } = state;
  const isSettled = mainWorkers(state).length > 0 && workers.every(({ status }) => status === 'ready');
  if (active === null || !wantsSpare(state) || !isSettled) return [];
  const start: Start = {
    kind: 'start',
    deploymentId: active.id,
    artifactId: active.artifactId,
    size: active.size,
    placement: SPARE,
    reservation: NOTHING,
    reason: 'the environment keeps a spare worker',
  };
  return fitBeside(state, [start]) && !isBackingOff(state, start) ? [start] : [];
}

/** Of the starts that the spare could stand in for, the one that runs are waiting for. Ordinary runs come first. */
function startToReplace(state: FleetState, spare: LiveWorker, starts: readonly Start[]): Start | undefined {
  const alike = starts.filter(
    ({ artifactId, size, placement }) =>
      artifactId === spare.artifactId && sameNumbers(size, spare.size) && !placement?.size,
  );
  const prefersMain = ordinaryBacklog(state).length > 0;
  return alike.find(({ placement }) => (placement === null) === prefersMain) ?? alike[0];
}

function fitBeside({ workers, settings, roomToRun }: FleetState, starts: readonly Start[]): boolean {
  const hasPlaces = workers.length + starts.length <= settings.maxReplicas + 1;
  return hasPlaces && fitsWithin(sum(starts.map(({ size }) => size)), roomToRun);
}
