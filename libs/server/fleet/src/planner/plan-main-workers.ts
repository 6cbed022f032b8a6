import { NOTHING } from '@berthage/deployments';
import { desiredReplicas, ordinaryBacklog } from './desired-replicas';
import {
  type Drain,
  drain,
  type FleetState,
  type Goal,
  type LiveWorker,
  mainWorkers,
  type StartRequest,
} from './fleet-state';
import { placesForMainWorkers } from './places-for-main-workers';

export interface MainPlan {
  wanted: number;
  drains: Drain[];
  startRequests: StartRequest[];
  rolloutIsDone: boolean;
}

/**
 * Brings the main workers to `goal`, and their number to what the backlog needs. With 3 wanted, 3 old and 1 new ready,
 * 3 − 1 = 2 old are kept and one is drained; the next new one starts when that one has exited and freed its place.
 */
export function planMainWorkers(state: FleetState, goal: Goal): MainPlan {
  const { rollingOut, active, settings } = state;
  const mains = mainWorkers(state).sort(leastUsefulFirst);
  const current = mains.filter(({ deploymentId, hasStaleHeapLimit }) => deploymentId === goal.id && !hasStaleHeapLimit);
  const ready = current.filter(({ status }) => status === 'ready');
  const obsolete = mains.filter(
    (worker) => worker.status === 'starting' && worker.deploymentId !== goal.id && worker.deploymentId !== active?.id,
  );
  // A failed rollout goes back to the active deployment, so its ready workers are the last to be replaced.
  const isProven = ({ deploymentId, status }: LiveWorker): boolean => deploymentId === active?.id && status === 'ready';
  const old = mains
    .filter((worker) => !current.includes(worker) && !obsolete.includes(worker))
    .sort((a, b) => Number(isProven(a)) - Number(isProven(b)));

  const needed = Math.min(desiredReplicas(state), placesForMainWorkers(state, active ?? goal));
  // A rollout has to prove one worker, even in an environment that has scaled to zero.
  const wanted = rollingOut ? Math.max(1, needed) : needed;

  const keepOld = Math.max(0, ready.length > 0 || wanted === 0 ? wanted - ready.length : settings.maxReplicas);
  const replaced = old.slice(0, Math.max(0, old.length - keepOld));
  const beyondMax = current.slice(0, Math.max(0, current.length - settings.maxReplicas));
  const drains = [
    ...obsolete.map((worker) => drain(worker, goal.graces, 'its deployment was superseded before it was ready')),
    // A worker that is replaced only for its heap limit may finish its steps, however long they take.
    ...replaced.map((worker) =>
      drain(worker, worker.deploymentId === goal.id ? null : goal.graces, 'its replacement is ready'),
    ),
    ...beyondMax.map((worker) => drain(worker, settings, 'it is beyond the maximum')),
  ];
  if (old.length === 0 && beyondMax.length === 0) drains.push(...scaleDown(state, current, wanted));

  const requestStart = (of: Goal, priority: StartRequest['priority'], since: number, reason: string): StartRequest => ({
    start: {
      kind: 'start',
      deploymentId: of.id,
      artifactId: of.artifactId,
      size: of.size,
      placement: null,
      reservation: NOTHING,
      reason,
    },
    priority,
    since,
  });
  // Until the new deployment has proved a worker, it is the last active one that makes up for losses.
  const fallback = rollingOut && ready.length === 0 ? active : null;
  const kept = old.length - replaced.length;
  const missing = fallback ? needed - kept : wanted - kept - current.length;
  const backlogSince = Math.min(state.now, ...ordinaryBacklog(state).map(({ waitingSince }) => waitingSince));
  const startRequests = Array.from({ length: Math.max(0, missing) }, (_, at) => {
    const belowMinimum = kept + current.length + at < Math.max(1, settings.minReplicas);
    return requestStart(
      fallback ?? goal,
      'essential',
      belowMinimum ? 0 : backlogSince,
      belowMinimum ? 'too few workers' : 'the backlog needs it',
    );
  });
  const needsReplacement = fallback
    ? current.length === 0
    : kept > 0 && missing <= 0 && current.length === ready.length && current.length < wanted;
  if (needsReplacement) {
    startRequests.push(
      requestStart(
        goal,
        'waiting',
        Math.max(goal.createdAt, ...current.map(({ createdAt }) => createdAt)),
        'it will replace an old worker',
      ),
    );
  }

  return {
    wanted,
    drains,
    startRequests,
    rolloutIsDone: rollingOut !== null && old.length === 0 && ready.length >= Math.max(1, settings.minReplicas),
  };
}

function leastUsefulFirst(a: LiveWorker, b: LiveWorker): number {
  return Number(a.status === 'ready') - Number(b.status === 'ready') || a.runs - b.runs || a.createdAt - b.createdAt;
}

/**
 * Drains the spare workers that are idle and at least `scaleDownAfterMs` old. The environment's last worker stays until
 * no run has come for that long.
 */
function scaleDown({ now, timing, workers }: FleetState, current: readonly LiveWorker[], wanted: number): Drain[] {
  const lastBusyAt = Math.max(0, ...workers.map((worker) => (worker.placement ? 0 : (worker.lastBusyAt ?? 0))));
  const keep = wanted === 0 && now - lastBusyAt < timing.scaleDownAfterMs ? 1 : wanted;
  const ready = current.filter(({ status }) => status === 'ready');
  return ready
    .filter(({ runs, readyAt }) => runs === 0 && now - (readyAt ?? now) >= timing.scaleDownAfterMs)
    .slice(0, Math.max(0, ready.length - keep))
    .map((worker) => drain(worker, null, 'the backlog no longer needs it'));
}
