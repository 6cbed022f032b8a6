import { formatDuration, HELD_BACK_NOTE } from '@berthage/contracts';
import { type Action, type FleetState, mainWorkers } from './fleet-state';
import { planWithSpareWorker } from './plan-spare-worker';

/** How long a rollout waits for memory. It is longer than idle workers take to be parked, which may free enough. */
export const HELD_BACK_ROLLOUT_MS = 10 * 60_000;

export interface HostState {
  isLow: boolean;
  parkAfterMs: number;
  /** The parked workers, including those that have yet to exit. */
  parked: readonly { id: string; deploymentId: string | null }[];
  /** Since when the environment has had a start held back. */
  heldBackSince: number | null;
}

export interface HostPlan {
  actions: Action[];
  isHeldBack: boolean;
}

/**
 * `planFleet`, on a host that may be short of memory. A parked worker stands in for one of the minimum, so only a backlog
 * starts another, and once that has started, the parked one is no longer counted.
 */
export function planOnHost(state: FleetState, host: HostState): HostPlan {
  const { now, rollingOut, active, settings } = state;
  const mains = mainWorkers(state);
  const standIns = host.parked
    .filter(({ deploymentId }) => deploymentId === active?.id)
    .slice(0, Math.max(0, settings.minReplicas - mains.length));
  const released = host.parked
    .filter((worker) => !standIns.includes(worker))
    .map(({ id }): Action => ({ kind: 'unpark', workerId: id, reason: 'it no longer stands in for a worker' }));

  const minReplicas = settings.minReplicas - (rollingOut ? 0 : standIns.length);
  // A worker is not given up for its heap limit while its replacement could not start.
  const workers = host.isLow ? state.workers.map((worker) => ({ ...worker, hasStaleHeapLimit: false })) : state.workers;
  const possible = { ...settings, minReplicas, spareWorker: settings.spareWorker && !host.isLow };
  const planned = [...released, ...planWithSpareWorker({ ...state, workers, settings: possible })];
  if (!host.isLow) return { actions: planned, isHeldBack: false };

  const actions = planned.filter(({ kind }) => kind !== 'start');
  const isHeldBack = actions.length < planned.length;
  const waitedMs = now - Math.max(host.heldBackSince ?? now, rollingOut?.createdAt ?? now);
  if (isHeldBack && waitedMs >= HELD_BACK_ROLLOUT_MS) {
    const message = `The rollout waited for ${formatDuration(HELD_BACK_ROLLOUT_MS)}. ${HELD_BACK_NOTE}`;
    actions.push({ kind: 'fail', error: { code: 'HOST_MEMORY_LOW', message, lastLogLines: [] }, reason: message });
  }

  const isQuiet = rollingOut === null && state.backlog.length === 0 && planned.length === 0;
  for (const { id, status, runs, readyAt, lastBusyAt } of isQuiet ? mains : []) {
    if (status === 'ready' && runs === 0 && now - Math.max(readyAt ?? now, lastBusyAt ?? 0) >= host.parkAfterMs)
      actions.push({ kind: 'park', workerId: id, reason: 'it is idle, and the host is short of memory' });
  }
  return { actions, isHeldBack };
}
