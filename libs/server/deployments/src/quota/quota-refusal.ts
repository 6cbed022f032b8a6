import { availableSizes } from '@berthage/catalogue';
import { type Fix, formatCpu, formatMemory, type Resources } from '@berthage/contracts';
import { Problem } from '@berthage/platform';
import { type Change, type Transition, transition } from '../planning/transition';
import { environmentIn, isNeverDeployed, type ProjectState, targetOf } from '../project-state';
import { presentSize, resolveSize } from '../resolution/resolve-size';
import { findOverrun, needOnceDeployed, type Overrun } from './check-quota';
import { eachResource, projectNeed, settled } from './need';

/** A fix is the command for `first`, and then the refused change again, unless `first` takes its place. */
export interface Remedy {
  first: Exclude<Change, { kind: 'secrets' | 'set_up' }>;
  then: Change | undefined;
  needed: Resources;
}

export function quotaRefusal(
  state: ProjectState,
  change: Change,
  { next, reached }: Transition,
  overrun: Overrun,
): Problem {
  const figures = (resources: Resources, withUnit = false): string =>
    overrun.exceeded
      .map((resource) =>
        resource === 'cpuMillis'
          ? formatCpu(resources.cpuMillis)
          : formatMemory(resources.memoryMib) + (withUnit ? ' of memory' : ''),
      )
      .join(' and ');
  const affected = environmentIn(next, overrun.onceDeployed ?? reached[0] ?? '');
  // One that already runs at the new size's numbers keeps its deployment, and with it the old label.
  const { label } = change.kind === 'set_size' ? resolveSize(next, affected).size : presentSize(next, affected);
  const subject = change.kind === 'set_size' ? label : `${affected.name} at ${label}`;
  const when = overrun.onceDeployed === undefined ? '' : ` once ${overrun.onceDeployed} is deployed`;

  const fixes = findRemedies(state, change, reached).map(({ first, then, needed }): Fix => {
    // The old size counts until the new one has rolled out, so the same change made at once would be refused again.
    const wait = first.kind === 'set_size' && targetOf(affected) !== null ? ', once that has rolled out,' : '';
    const sequel = then ? `then${wait} ${change.kind === 'set_size' ? label : 'this'} ` : '';
    return { command: commandFor(first), description: `${sequel}needs ${figures(needed)}` };
  });
  const lastResort = fixes.length === 0 ? ' An operator can raise it with "berthage admin quota set".' : '';
  return new Problem(
    'QUOTA_EXCEEDED',
    `${subject} does not fit the quota of ${state.name}: it would need ${figures(overrun.needed, true)}${when}, and the quota is ${figures(state.quota)}.${lastResort}`,
    { quota: state.quota, needed: overrun.needed, fixes },
  );
}

/** The largest size that fits, the most replicas that fit, and what to stop. Each has been tried, so each works. */
function findRemedies(state: ProjectState, change: Change, reached: readonly string[]): Remedy[] {
  const firstThatFits = (candidates: [Remedy['first'], Change | undefined][]): Remedy[] => {
    for (const [first, then] of candidates) {
      const needed = needAfter(state, then ? [first, then] : [first]);
      if (needed) return [{ first, then, needed }];
    }
    return [];
  };

  const largestSize = firstThatFits(
    availableSizes(state.catalogue)
      .reverse()
      .map(({ name }) => [
        { kind: 'set_size', environment: change.environment, size: name, graces: {} },
        change.kind === 'set_size' ? undefined : change,
      ]),
  );

  // To someone who asked for another size, the one that they have is no remedy.
  const isPresent = ({ first }: Remedy): boolean =>
    first.kind === 'set_size' &&
    reached.every((name) => presentSize(state, environmentIn(state, name)).name === first.size);
  const smallerSize = largestSize.filter((remedy) => remedy.then !== undefined || !isPresent(remedy));

  const askedReplicas = 'settings' in change ? change.settings.maxReplicas : undefined;
  const fewerReplicas = reached.flatMap((name) => {
    const { settings } = environmentIn(state, name);
    const most = askedReplicas ?? settings.maxReplicas;
    const least = ('settings' in change ? change.settings.minReplicas : undefined) ?? settings.minReplicas;
    return firstThatFits(
      Array.from({ length: most - 1 }, (_, at) => most - 1 - at).map((maxReplicas) => {
        const lower = { maxReplicas, ...(least > maxReplicas && { minReplicas: maxReplicas }) };
        return 'settings' in change && askedReplicas !== undefined
          ? [{ ...change, settings: { ...change.settings, ...lower } }, undefined]
          : [{ kind: 'configure', environment: name, settings: lower }, change];
      }),
    );
  });

  const stops = state.environments
    .filter((environment) => targetOf(environment) !== null && environment.name !== change.environment)
    .flatMap(({ name }) => firstThatFits([[{ kind: 'stop', environment: name }, change]]));

  return [...smallerSize, ...fewerReplicas.slice(0, 3), ...stops.slice(0, 3)];
}

/** The project's need after the changes, each made once the rollouts that the one before began have ended. Undefined if one is refused. */
function needAfter(start: ProjectState, changes: readonly Change[]): Resources | undefined {
  let state = start;
  let needs: Resources[] = [];
  for (const change of changes) {
    let step: Transition;
    try {
      step = transition(state, change);
    } catch (error) {
      if (error instanceof Problem) return undefined;
      throw error;
    }
    const { next, reached } = step;
    if (findOverrun(state, next, reached)) return undefined;
    const later = reached.filter((name) => isNeverDeployed(environmentIn(next, name)));
    needs = [projectNeed(next), ...later.map((name) => needOnceDeployed(next, name))];
    state = settled(next, ({ rollingOut }) => rollingOut?.id === '');
  }
  return eachResource((resource) => Math.max(...needs.map((need) => need[resource])));
}

function commandFor(change: Remedy['first']): string {
  const flags = Object.entries('settings' in change ? change.settings : {})
    .filter(([setting]) => !setting.endsWith('Ms'))
    .map(([setting, value]) => ` --${setting.replace('Replicas', '-replicas')} ${value}`)
    .join('');
  switch (change.kind) {
    case 'set_size':
      return `berthage worker-size set ${change.size ?? ''}${change.environment === null ? '' : ` --env ${change.environment}`}`;
    case 'deploy':
      return `berthage deploy --env ${change.environment}${flags}`;
    case 'configure':
      return `berthage env update ${change.environment}${flags}`;
    case 'start':
    case 'stop':
      return `berthage env ${change.kind} ${change.environment}`;
  }
}
