import { type DeploymentError, formatDuration } from '@berthage/contracts';
import type { FleetState, Goal } from './fleet-state';
import { exitsLike } from './start-failures';

/**
 * For a rollout that can take no step. It has no say over the project's other environments, whose workers may fill the
 * quota for as long as a step lasts. Starts and graces have deadlines of their own, and are waited for.
 */
export function rolloutStall(state: FleetState, { id, createdAt }: Goal): DeploymentError | undefined {
  const { now, timing, workers, settings } = state;
  if (workers.some(({ status, killAfter }) => status === 'starting' || killAfter !== null)) return undefined;
  const lastStepAt = Math.max(
    createdAt,
    ...workers.map(({ deploymentId, readyAt }) => (deploymentId === id ? (readyAt ?? 0) : 0)),
    ...exitsLike(state, id, null).map(({ exitedAt }) => exitedAt),
  );
  if (now - lastStepAt < timing.rolloutWaitMs) return undefined;

  const holders = workers.filter(({ placement, status }) => placement !== null || status === 'draining');
  const cause =
    workers.length > settings.maxReplicas
      ? `a place, which is held by ${holders.map((worker) => worker.id).join(', ')} until a step ends`
      : "room in the quota, which the project's other workers fill";
  const message = `The rollout waited ${formatDuration(timing.rolloutWaitMs)} for ${cause}. Cancel the runs on such workers or let them end, then deploy again.`;
  return { code: 'ROLLOUT_TIMED_OUT', message, lastLogLines: [] };
}
