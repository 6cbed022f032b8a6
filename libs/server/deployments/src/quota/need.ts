import type { Resources } from '@berthage/contracts';
import { tuningAtEnd, withTuning } from '../planning/pending-tuning';
import { type EnvironmentState, type ProjectState, targetOf } from '../project-state';

export const RESOURCES = ['memoryMib', 'cpuMillis'] as const;
export const NOTHING: Resources = { cpuMillis: 0, memoryMib: 0 };

export function eachResource(amount: (resource: keyof Resources) => number): Resources {
  return { cpuMillis: amount('cpuMillis'), memoryMib: amount('memoryMib') };
}

export function sum(parts: readonly Resources[]): Resources {
  return eachResource((resource) => parts.reduce((total, part) => total + part[resource], 0));
}

/** How far `amount` goes past `base`, in each resource. */
export function beyond(amount: Resources, base: Resources): Resources {
  return eachResource((resource) => Math.max(0, amount[resource] - base[resource]));
}

export function fitsWithin(need: Resources, limit: Resources): boolean {
  return RESOURCES.every((resource) => need[resource] <= limit[resource]);
}

/** How many workers an environment counts for in the quota: its max replicas, and one more for rollouts. */
export function placesOf({ settings }: EnvironmentState): number {
  return settings.maxReplicas + 1;
}

/**
 * What a running environment counts toward the quota, without its reservations. A failed rollout goes back, so both
 * sizes count while one lasts: at max 2, going from (2 vCPU, 1 GB) to (1 vCPU, 2 GB) counts 3 × (2 vCPU, 2 GB).
 */
export function environmentNeed(environment: EnvironmentState): Resources {
  const place = sizeOfPlace(environment);
  return eachResource((resource) => placesOf(environment) * place[resource]);
}

export function sizeOfPlace({ rollingOut, active }: EnvironmentState): Resources {
  return eachResource((resource) => Math.max(rollingOut?.size[resource] ?? 0, active?.size[resource] ?? 0));
}

/**
 * What an environment's larger workers need beyond its own size. This rises if the environment moves to a smaller size
 * while they live.
 */
export function reservedBy(environment: EnvironmentState): Resources {
  const place = environment.stopped?.size ?? sizeOfPlace(environment);
  return sum(environment.sideSizes.map((size) => beyond(size, place)));
}

export function projectNeed({ environments }: ProjectState): Resources {
  return sum(environments.flatMap((environment) => [environmentNeed(environment), reservedBy(environment)]));
}

/** The project as it will be once the rollouts of its environments, or only of `some`, have succeeded. */
export function settled(state: ProjectState, some?: (environment: EnvironmentState) => boolean): ProjectState {
  const environments = state.environments.map((environment) => {
    if (some && !some(environment)) return environment;
    const active = targetOf(environment);
    const tuning = tuningAtEnd(environment, 'active');
    const tuned = tuning ? withTuning(environment, tuning) : environment;
    return { ...tuned, rollingOut: null, active, lastActive: active ?? environment.lastActive };
  });
  return { ...state, environments };
}

/** What a worker of `size` must reserve, beyond the place that its environment already counts. */
export function reservationFor(environment: EnvironmentState, size: Resources): Resources {
  return beyond(size, targetOf(environment)?.size ?? NOTHING);
}

/** How much more the project can reserve. */
export function roomToReserve(state: ProjectState): Resources {
  return beyond(state.quota, projectNeed(state));
}
