import { formatDuration } from '@berthage/contracts';
import { type Action, drain, type FleetState, type LiveWorker, type RecentExit } from '../planner/fleet-state';
import { earliestAfter, FAST_POLL_MS, graceDeadlines } from '../planner/next-reconcile';

const FIRST_BACK_OFF_MS = 250;
const MAX_BACK_OFF_MS = 30_000;
/** A call that has used this share of its time hands its run to the next at a step boundary. */
const HAND_OVER_SHARE = 0.8;

export type HostedWorker = Omit<LiveWorker, 'size'>;

/** All that the planner knows of a customer-hosted or serverless environment. */
export interface HostedState extends Pick<FleetState, 'now' | 'timing' | 'settings'> {
  workers: readonly HostedWorker[];
  /** Null unless the environment is serverless and has an endpoint that may be called. */
  endpoint: {
    timeoutMs: number;
    queued: number;
    /** The exits since the endpoint was set, newest first. */
    recentExits: readonly Pick<RecentExit, 'exitedAt' | 'wasReady'>[];
  } | null;
}

export interface HostedPlan {
  /** Berthage cannot kill these workers. To stop one is to void its token, on which the SDK drops all that it does. */
  endings: Extract<Action, { kind: 'drain' | 'stop' | 'give_up' }>[];
  /** How many new calls to make to the endpoint. */
  calls: number;
}

export function planHosted(state: HostedState): HostedPlan {
  return { endings: state.workers.flatMap((worker) => endingOf(state, worker) ?? []), calls: callsWanted(state) };
}

/** When the plan may next change with no event to say so. Null if only an event can change it. */
export function nextHostedReconcileAt({ now, timing, workers, endpoint }: HostedState): number | null {
  const hasCalls = endpoint !== null && (endpoint.queued > 0 || workers.length > 0);
  const isDraining = workers.some(({ status }) => status === 'draining');
  return earliestAfter(now, [
    hasCalls || isDraining ? now + FAST_POLL_MS : null,
    ...workers.flatMap((worker) => graceDeadlines(timing, worker)),
    ...workers.map(({ status, createdAt }) => (status === 'starting' ? createdAt + timing.readyTimeoutMs : null)),
  ]);
}

function endingOf(
  { now, timing, settings, endpoint }: HostedState,
  worker: HostedWorker,
): HostedPlan['endings'][number] | undefined {
  const { id: workerId, status, createdAt } = worker;
  const isPast = (time: number | null, byMs = 0): boolean => time !== null && now >= time + byMs;

  if (status === 'starting' && isPast(createdAt, timing.readyTimeoutMs))
    return {
      kind: 'give_up',
      workerId,
      reason: `it did not become ready within ${formatDuration(timing.readyTimeoutMs)}`,
    };
  if (endpoint && isPast(createdAt, endpoint.timeoutMs))
    return {
      kind: 'give_up',
      workerId,
      reason: `the endpoint did not answer within its timeout of ${formatDuration(endpoint.timeoutMs)}`,
    };
  if (isPast(worker.killAfter) || (isPast(worker.stopAfter) && worker.unsafeCalls === 0))
    return { kind: 'stop', workerId, isIdle: worker.runs === 0, reason: 'its time to drain was over' };
  if (worker.stopAfter === null && isPast(worker.holdsEndedRunSince, timing.cancelGraceMs))
    return drain(worker, settings, 'it has not let go of a run that was cancelled or timed out');
  if (endpoint && status === 'ready' && isPast(createdAt, endpoint.timeoutMs * HAND_OVER_SHARE))
    return drain(worker, null, 'its call is near its timeout');
  return undefined;
}

/**
 * One call for each queued run, up to the environment's concurrency. While calls fail before they reach a handler,
 * one at a time probes the endpoint, after as long a wait as it has been failing: 0.25 s, 0.25 s, 0.5 s, and so to 30 s.
 */
function callsWanted({ now, settings, workers, endpoint }: HostedState): number {
  if (endpoint === null) return 0;
  const onTheirWay = workers.filter(({ lastBusyAt }) => lastBusyAt === null).length;
  const wanted = Math.max(0, Math.min(endpoint.queued - onTheirWay, settings.concurrency - workers.length));

  const lastSuccess = endpoint.recentExits.findIndex(({ wasReady }) => wasReady);
  const failedAt = endpoint.recentExits
    .slice(0, lastSuccess === -1 ? undefined : lastSuccess)
    .map(({ exitedAt }) => exitedAt);
  const [latest] = failedAt;
  if (latest === undefined || workers.some(({ readyAt }) => readyAt !== null && readyAt > latest)) return wanted;
  const waitMs = Math.min(MAX_BACK_OFF_MS, Math.max(FIRST_BACK_OFF_MS, latest - Math.min(...failedAt)));
  return onTheirWay === 0 && now >= latest + waitMs ? Math.min(1, wanted) : 0;
}
