import { isDeepStrictEqual } from 'node:util';
import type { EnvironmentState, Tuning } from '../project-state';

export function tuningOf({ settings, escalationSize }: EnvironmentState): Tuning {
  const { minReplicas, maxReplicas, concurrency } = settings;
  return { minReplicas, maxReplicas, concurrency, escalationSize };
}

export function withTuning(environment: EnvironmentState, { escalationSize, ...scale }: Tuning): EnvironmentState {
  return { ...environment, escalationSize, settings: { ...environment.settings, ...scale } };
}

/**
 * What holds while a new size rolls out. What is lowered takes effect at once, and what is raised waits for the new
 * workers: the old size still counts in the quota, and the old workers may be too small for more runs.
 */
export function tuningDuringRollout(before: Tuning, after: Tuning): Tuning {
  return {
    minReplicas: Math.min(before.minReplicas, after.minReplicas),
    maxReplicas: Math.min(before.maxReplicas, after.maxReplicas),
    concurrency: Math.min(before.concurrency, after.concurrency),
    escalationSize: after.escalationSize,
  };
}

/**
 * The settings to apply when the rollout ends. Undefined if it came with none, or if somebody has changed them since.
 */
export function tuningAtEnd(environment: EnvironmentState, outcome: 'active' | 'failed'): Tuning | undefined {
  const pending = environment.rollingOut?.pendingTuning;
  if (!pending || !isDeepStrictEqual(tuningOf(environment), tuningDuringRollout(pending.before, pending.after)))
    return undefined;
  return outcome === 'active' ? pending.after : pending.before;
}
