import { beyond, eachResource, fitsWithin } from '@berthage/deployments';
import { type Drain, drain, type FleetState, mainWorkers, type Start, type StartRequest } from './fleet-state';
import { isBackingOff } from './start-failures';

const RANK: Record<StartRequest['priority'], number> = { essential: 0, waiting: 1, extra: 2 };

/**
 * Hands out the environment's max + 1 places: to ordinary runs first, then to a rollout, then to whoever has waited longest. Side workers
 * get only what the `wantedMains` leave, and give a place up once somebody has waited long enough for it.
 */
export function sharePlaces(
  state: FleetState,
  startRequests: readonly StartRequest[],
  wantedMains: number,
  leaving: readonly Drain[],
): (Start | Drain)[] {
  const { now, timing, workers } = state;
  const places = state.settings.maxReplicas + 1;
  const sides = workers.filter(({ placement }) => placement !== null);
  let free = places - workers.length;
  let freeForSides = places - Math.max(1, wantedMains) - sides.length;
  let { roomToRun, roomToReserve } = state;
  let overdue = 0;
  let keptOutByMains = 0;
  let lacksRoom = false;

  const isForRollout = ({ start }: StartRequest): number => Number(start.placement === null);
  const starts: Start[] = [];
  for (const { start, priority, since } of startRequests.toSorted(
    (a, b) => RANK[a.priority] - RANK[b.priority] || isForRollout(b) - isForRollout(a) || a.since - b.since,
  )) {
    if (isBackingOff(state, start) || !fitsWithin(start.reservation, roomToReserve)) continue;
    const isOverdue = priority !== 'extra' && now - since >= timing.placeWaitMs;
    if (free <= 0 || (start.placement !== null && freeForSides <= 0)) {
      if (isOverdue) overdue++;
      if (start.placement !== null && keptOutByMains < freeForSides) keptOutByMains++;
    } else if (!fitsWithin(start.size, roomToRun)) {
      lacksRoom ||= isOverdue && start.placement === null;
    } else {
      starts.push(start);
      free--;
      if (start.placement !== null) freeForSides--;
      roomToRun = beyond(roomToRun, start.size);
      roomToReserve = beyond(roomToReserve, start.reservation);
    }
  }

  const isLeaving = (id: string): boolean => leaving.some(({ workerId }) => workerId === id);
  const soonFree = workers.filter(({ id, status }) => status === 'draining' || isLeaving(id)).length;
  if (lacksRoom && soonFree === 0 && starts.length === 0) {
    const room = makeRoom(state);
    if (room) return [room];
  }
  // A main worker that the load no longer needs would stay until its scale-down, which is long for a run to wait.
  const mains = mainWorkers(state).filter(({ id, status }) => status === 'ready' && !isLeaving(id));
  const surplus = state.rollingOut === null ? mains.length - Math.max(1, wantedMains) : 0;
  const unneeded = mains
    .filter(({ runs }) => runs === 0)
    .slice(0, Math.max(0, Math.min(surplus, keptOutByMains - soonFree)));
  // A side worker keeps its place for `placeWaitMs`. Otherwise many lanes would swap places without any run finishing a step.
  const yielding = sides
    .filter(
      ({ id, status, readyAt }) => status === 'ready' && !isLeaving(id) && now - (readyAt ?? now) >= timing.placeWaitMs,
    )
    .sort((a, b) => a.createdAt - b.createdAt)
    .slice(0, Math.max(0, overdue - soonFree - unneeded.length));
  return [
    ...starts,
    ...unneeded.map((worker) => drain(worker, null, 'it is idle, and a side worker needs its place')),
    ...yielding.map((worker) => drain(worker, null, 'another has waited for its place')),
  ];
}

/**
 * The quota no longer counts a failed or superseded deployment, so its larger workers can fill the room that their own
 * replacements need. At max 1 and a quota of 2 GB, a 2 GB worker leaves none for one of 1 GB: it has to go first.
 */
function makeRoom({ workers, rollingOut, active, settings }: FleetState): Drain | undefined {
  const counted = eachResource((resource) => Math.max(rollingOut?.size[resource] ?? 0, active?.size[resource] ?? 0));
  const [leastBusy] = workers
    .filter(({ placement, size }) => placement === null && !fitsWithin(size, counted))
    .sort((a, b) => a.runs - b.runs);
  const graces = (rollingOut ?? active)?.graces ?? settings;
  return leastBusy && drain(leastBusy, graces, 'it fills the room in the quota that its replacement needs');
}
