import { sameNumbers } from '@berthage/catalogue';
import { cpuQuantity, type Fix, formatSize, memoryQuantity, type Resources, type Setup } from '@berthage/contracts';
import {
  type Change,
  eachResource,
  environmentIn,
  findOverrun,
  isNeverDeployed,
  needOnceDeployed,
  projectNeed,
  type ProjectState,
  settled,
  transition,
} from '@berthage/deployments';

export interface SetupPlan {
  fixes: Fix[];
  fits: boolean;
  after: Resources;
}

const SCALE = { concurrency: 'runs per worker', minReplicas: 'fewest workers', maxReplicas: 'most workers' } as const;
const SETTINGS = Object.keys(SCALE) as (keyof typeof SCALE)[];

/**
 * The commands that lead from one setup to another, each tried against the quota as the server will try it. What is
 * lowered comes before the size and what is raised after it, so that no step needs more than the last.
 */
export function planSetup(start: ProjectState, environment: string, from: Setup, to: Setup): SetupPlan {
  const configure = (moves: (setting: keyof typeof SCALE) => boolean): { change: Change; fix: Fix }[] => {
    const moved = SETTINGS.filter(moves);
    if (moved.length === 0) return [];
    const flags = moved.map((setting) => `--${setting.replace('Replicas', '-replicas')} ${to[setting]}`);
    const settings = Object.fromEntries(moved.map((setting) => [setting, to[setting]]));
    const description = moved.map((setting) => `${SCALE[setting]}: ${from[setting]} to ${to[setting]}`).join(', ');
    const command = `berthage env update ${environment} ${flags.join(' ')}`;
    return [{ change: { kind: 'configure', environment, settings }, fix: { command, description } }];
  };
  const raises = configure((setting) => to[setting] > from[setting]);
  const resize = {
    change: { kind: 'set_size', environment, size: to.size.name, graces: {} } satisfies Change,
    fix: {
      command: `berthage worker-size set ${to.size.name ?? ''} --env ${environment}${raises.length > 0 ? ' --watch' : ''}`,
      description: `${formatSize(from.size)} to ${formatSize(to.size)}`,
    },
  };
  const steps = [
    ...configure((setting) => to[setting] < from[setting]),
    ...(sameNumbers(from.size, to.size) ? [] : [resize]),
    ...raises,
  ];

  let state = start;
  let needed: Resources | undefined;
  for (const { change } of steps) {
    const { next, reached } = transition(state, change);
    const [overrun, sofar] = [findOverrun(state, next, reached), needed ?? start.quota];
    if (overrun) needed = eachResource((resource) => Math.max(sofar[resource], overrun.needed[resource]));
    state = change.kind === 'set_size' ? settled(next, ({ name }) => name === environment) : next;
  }
  const raiseQuota = needed && {
    command: `berthage admin quota set --project ${start.name} --cpu ${cpuQuantity(needed.cpuMillis)} --memory ${memoryQuantity(needed.memoryMib)}`,
    description: 'needs an operator',
  };
  return {
    fixes: [...(raiseQuota ? [raiseQuota] : []), ...steps.map(({ fix }) => fix)],
    fits: needed === undefined,
    after:
      isNeverDeployed(environmentIn(state, environment)) && steps.length > 0
        ? needOnceDeployed(state, environment)
        : projectNeed(state),
  };
}
