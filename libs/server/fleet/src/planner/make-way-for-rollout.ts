import { type Action, type Drain, drain, type FleetState, type LiveWorker, type StartRequest } from './fleet-state';
import { isBackingOff } from './start-failures';

/**
 * For a rollout whose next worker has no place, or no room in the quota: drains a side worker under the rollout's graces,
 * which may cut a step. It takes one at a time, and none while a place is about to come free. `steps` is the rest of the plan.
 */
export function makeWayForRollout(
  state: FleetState,
  requests: readonly StartRequest[],
  steps: readonly Action[],
): Drain[] {
  const { rollingOut, workers } = state;
  const next = requests.find(({ start }) => start.deploymentId === rollingOut?.id)?.start;
  if (rollingOut === null || next === undefined || isBackingOff(state, next)) return [];

  const movesOn = steps.some((step) => (step.kind === 'drain' ? step.graces !== null : step.kind === 'start'));
  const isUnderWay = ({ status, deploymentId, killAfter, stopAfter, runs }: LiveWorker): boolean =>
    status === 'starting'
      ? deploymentId === rollingOut.id
      : status === 'draining' && (runs === 0 || (stopAfter !== null && killAfter !== null));
  if (movesOn || workers.some(isUnderWay)) return [];

  const [cheapest] = workers
    .filter(({ placement }) => placement !== null)
    .sort((a, b) => a.unsafeCalls - b.unsafeCalls || a.runs - b.runs || a.createdAt - b.createdAt);
  // One that the plan already drains, and that holds no run, is about to go.
  if (
    cheapest === undefined ||
    (cheapest.runs === 0 && steps.some((step) => 'workerId' in step && step.workerId === cheapest.id))
  )
    return [];
  return [drain(cheapest, rollingOut.graces, 'a rollout needs its place')];
}
