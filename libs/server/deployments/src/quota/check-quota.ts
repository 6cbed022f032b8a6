import type { Resources } from '@berthage/contracts';
import { environmentIn, isNeverDeployed, type ProjectState } from '../project-state';
import { resolveSize } from '../resolution/resolve-size';
import { eachResource, placesOf, projectNeed, RESOURCES, sum } from './need';

export interface Overrun {
  needed: Resources;
  exceeded: (keyof Resources)[];
  /** Names an environment that was never deployed, if the overrun would arise only once it is. */
  onceDeployed?: string;
}

/**
 * How a change would exceed the quota, or undefined if it fits. A change that needs no more than before always fits.
 */
export function findOverrun(
  before: ProjectState,
  after: ProjectState,
  reached: readonly string[],
): Overrun | undefined {
  const compare = (need: (state: ProjectState) => Resources): Overrun | undefined => {
    const [was, needed] = [need(before), need(after)];
    const exceeded = RESOURCES.filter((resource) => needed[resource] > Math.max(after.quota[resource], was[resource]));
    return exceeded.length > 0 ? { needed, exceeded } : undefined;
  };

  const overrun = compare(projectNeed);
  if (overrun) return overrun;
  for (const name of reached.filter((candidate) => isNeverDeployed(environmentIn(after, candidate)))) {
    const later = compare((state) => needOnceDeployed(state, name));
    if (later) return { ...later, onceDeployed: name };
  }
  return undefined;
}

/** The project's need if this one environment were deployed on top of the running ones. */
export function needOnceDeployed(state: ProjectState, name: string): Resources {
  const environment = environmentIn(state, name);
  const { size } = resolveSize(state, environment);
  return sum([projectNeed(state), eachResource((resource) => placesOf(environment) * size[resource])]);
}
