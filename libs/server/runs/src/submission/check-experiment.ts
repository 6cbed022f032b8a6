import { type Fix, formatResources, type Resources, type Size } from '@berthage/contracts';
import {
  beyond,
  environmentNeed,
  type EnvironmentState,
  fitsWithin,
  notDeployed,
  projectNeed,
  type ProjectState,
  requireFit,
  reservationFor,
  reservedBy,
  sum,
  targetOf,
} from '@berthage/deployments';
import { Problem } from '@berthage/platform';

/** Refuses an experiment for which no worker of `size` could start. */
export function checkExperimentFits(state: ProjectState, environment: EnvironmentState, size: Size): void {
  if (targetOf(environment) === null) throw notDeployed(environment.name);
  requireFit(state.catalogue, size);
  // An experiment that is already running holds the reservation that this one will use after it.
  const extra = beyond(reservationFor(environment, size), reservedBy(environment));
  const fitsBeside = (need: Resources): boolean => fitsWithin(extra, beyond(state.quota, need));
  const need = projectNeed(state);
  if (fitsBeside(need)) return;

  const needed = sum([need, extra]);
  const fixes = state.environments
    .filter((other) => other !== environment && fitsBeside(beyond(need, environmentNeed(other))))
    .slice(0, 3)
    .map((other): Fix => ({
      command: `berthage env stop ${other.name}`,
      description: `then this needs ${formatResources(beyond(needed, environmentNeed(other)))}`,
    }));
  throw new Problem(
    'QUOTA_EXCEEDED',
    `An experiment at ${size.label} does not fit the quota of ${state.name}: it would need ${formatResources(needed)}, and the quota is ${formatResources(state.quota)}.`,
    { quota: state.quota, needed, fixes },
  );
}
