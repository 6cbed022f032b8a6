import { sameNumbers } from '@berthage/catalogue';
import { beyond } from '@berthage/deployments';
import { laneOf, type Placement } from '@berthage/workers';
import { isOrdinary, placesPerWorker } from './desired-replicas';
import {
  type Backlog,
  type Drain,
  drain,
  type FleetState,
  type Goal,
  type LiveWorker,
  type StartRequest,
} from './fleet-state';
import { exitsLike } from './start-failures';

/** A side worker for each placement that the main workers cannot serve. `base` gives what a placement leaves open. */
export function planSideWorkers(state: FleetState, base: Goal): { drains: Drain[]; startRequests: StartRequest[] } {
  const lanes = lanesOf(state, base);
  const drains: Drain[] = [];
  const serving = new Map<string, LiveWorker[]>();

  for (const worker of state.workers) {
    if (worker.placement === null || worker.status === 'draining') continue;
    const lane = laneOf(worker.placement);
    // A worker for one run alone is used once, so that each such run has a fresh one.
    const isSpent = worker.placement.maxSharing === 1 && worker.lastBusyAt !== null;
    if (worker.placement.size === null && !sameNumbers(worker.size, base.size)) {
      drains.push(drain(worker, base.graces, 'the environment has another size now'));
    } else if (worker.placement.artifactId === null && worker.artifactId !== base.artifactId) {
      drains.push(drain(worker, null, 'the environment has other code now'));
    } else if (worker.runs === 0 && (isSpent || !lanes.has(lane))) {
      drains.push(drain(worker, null, 'no run needs it'));
    } else if (!isSpent) {
      serving.set(lane, [...(serving.get(lane) ?? []), worker]);
    }
  }

  const startRequests = [...lanes].flatMap(([lane, { queued, waitingSince, escalated, ...placement }]) => {
    const workers = serving.get(lane) ?? [];
    const slots = placesPerWorker(workers, Math.min(state.settings.concurrency, placement.maxSharing ?? Infinity));
    const free = workers.reduce(
      (total, worker) =>
        total + (worker.crowdedSince !== null && worker.lastBusyAt !== null ? 0 : Math.max(0, slots - worker.runs)),
      0,
    );
    const size = placement.size ?? base.size;
    const reservation = beyond(size, base.size);
    // A lane that has just had its turn goes to the back of the line, however old its runs are.
    const since = Math.max(waitingSince, exitsLike(state, base.id, placement)[0]?.exitedAt ?? 0);

    return Array.from(
      { length: Math.min(state.settings.maxReplicas, Math.max(0, Math.ceil((queued - free) / slots))) },
      (_, at): StartRequest => ({
        start: {
          kind: 'start',
          deploymentId: base.id,
          artifactId: placement.artifactId ?? base.artifactId,
          size,
          placement,
          reservation,
          isForExperiment: placement.size !== null && !escalated,
          reason: 'queued runs need a side worker',
        },
        priority: workers.length === 0 && at === 0 ? 'waiting' : 'extra',
        since,
      }),
    );
  });
  return { drains, startRequests };
}

/** Runs that have begun on the present code and runs that have not begun can share a worker, so they count as one lane. */
export function lanesOf(state: FleetState, base: Goal): Map<string, Backlog> {
  const lanes = new Map<string, Backlog>();
  for (const backlog of state.backlog.filter((candidate) => !isOrdinary(state, candidate))) {
    const placement: Placement = {
      artifactId: backlog.artifactId === base.artifactId ? null : backlog.artifactId,
      size: backlog.size,
      maxSharing: backlog.maxSharing,
    };
    const other = lanes.get(laneOf(placement));
    lanes.set(laneOf(placement), {
      ...placement,
      queued: backlog.queued + (other?.queued ?? 0),
      waitingSince: Math.min(backlog.waitingSince, other?.waitingSince ?? Infinity),
      escalated: backlog.escalated,
    });
  }
  return lanes;
}
