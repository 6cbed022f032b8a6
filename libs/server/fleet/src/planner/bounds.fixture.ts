import { beyond, fitsWithin, sum } from '@berthage/deployments';
import { isSpare } from '@berthage/workers';
import type { Action, FleetState, LiveWorker } from './fleet-state';

/** The first bound that a plan breaks. It looks only at what the actions do, never at the reasons that they give. */
export function brokenBound(state: FleetState, actions: readonly Action[]): string | undefined {
  return brokenByStarts(state, actions) ?? brokenByStops(state, actions) ?? brokenByDrains(state, actions);
}

function brokenByStarts(state: FleetState, actions: readonly Action[]): string | undefined {
  const { workers, settings, rollingOut, active } = state;
  const starts = actions.filter((action) => action.kind === 'start');
  if (starts.length === 0) return undefined;
  const base = active ?? rollingOut;
  const isSide = ({ placement }: Pick<LiveWorker, 'placement'>): boolean => placement !== null && !isSpare(placement);
  const sides = [...workers, ...starts].filter(isSide);

  if (base === null) return 'A worker starts in an environment that is not running';
  if (workers.length + starts.length > settings.maxReplicas + 1) return 'More than max + 1 workers would live';
  if (starts.some(isSide) && sides.length > settings.maxReplicas)
    return 'Side workers would leave ordinary runs no place';
  if (!fitsWithin(sum(starts.map(({ size }) => size)), state.roomToRun)) return 'A worker starts past the quota';
  if (!fitsWithin(sum(starts.map(({ reservation }) => reservation)), state.roomToReserve))
    return 'More is reserved than the quota has room for';
  if (starts.some(({ placement, size, reservation }) => placement && !fitsWithin(beyond(size, base.size), reservation)))
    return 'A larger worker does not reserve the difference';
  return undefined;
}

function brokenByStops({ now, workers }: FleetState, actions: readonly Action[]): string | undefined {
  for (const { id, status, runs, unsafeCalls, stopAfter, killAfter } of workers) {
    const gets = (kind: 'stop' | 'give_up'): boolean => actions.some((one) => one.kind === kind && one.workerId === id);
    const graceIsOver = now >= (killAfter ?? Infinity) || (now >= (stopAfter ?? Infinity) && unsafeCalls === 0);
    const isDue = status === 'draining' && (runs === 0 || graceIsOver);
    if (gets('stop') !== isDue) return isDue ? `${id} outlives its grace` : `${id} is stopped before its grace is over`;
    if (gets('give_up') && status !== 'starting') return `${id} is given up on, though it became ready`;
  }
  return undefined;
}

function brokenByDrains(state: FleetState, actions: readonly Action[]): string | undefined {
  const { workers, settings, rollingOut, active } = state;
  const goal = rollingOut ?? active;
  if (goal === null) return undefined;
  const isDrained = ({ id }: LiveWorker): boolean => actions.some((one) => one.kind === 'drain' && one.workerId === id);
  const serving = workers.filter(({ placement, status }) => placement === null && status === 'ready');
  const staying = serving.filter((worker) => !isDrained(worker));

  if (actions.some(({ kind }) => kind === 'activate') && !staying.some(({ deploymentId }) => deploymentId === goal.id))
    return 'A deployment becomes active without a ready worker';

  // A worker may go unreplaced for its own condition, or when it is larger than the quota counts and no other can start.
  const sizes = [goal.size, (active ?? goal).size];
  const isInTheWay = ({ size }: LiveWorker): boolean =>
    sizes.every((counted) => !fitsWithin(size, counted)) && sizes.some((one) => !fitsWithin(one, state.roomToRun));
  const isSound = (worker: LiveWorker): boolean =>
    worker.holdsEndedRunSince === null &&
    worker.crowdedSince === null &&
    !(worker.hasStaleHeapLimit && worker.runs === 0);
  const sound = serving.filter((worker) => !isDrained(worker) || (isSound(worker) && !isInTheWay(worker)));
  const least = Math.max(settings.minReplicas, sound.some(({ runs }) => runs > 0) ? 1 : 0);
  return staying.length < Math.min(sound.length, least)
    ? 'A worker is drained before its replacement is ready'
    : undefined;
}
