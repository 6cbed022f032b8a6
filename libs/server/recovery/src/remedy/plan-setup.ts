import { availableSizes, copyOf, findSize, sameNumbers } from '@berthage/catalogue';
import {
  cpuQuantity,
  type Fix,
  formatMemory,
  formatSize,
  memoryQuantity,
  type Resources,
  type Setup,
  type Size,
} from '@berthage/contracts';
import {
  type Change,
  eachResource,
  environmentIn,
  type EnvironmentState,
  findOverrun,
  isNeverDeployed,
  needOnceDeployed,
  presentSize,
  projectNeed,
  type ProjectState,
  settled,
  transition,
} from '@berthage/deployments';

export interface SetupPlan {
  /** The commands that lead to the setup, one after the other. */
  fixes: Fix[];
  fits: boolean;
  after: Resources;
  /** The largest size that the quota then lets one worker grow to, whatever the ceiling. */
  roomFor: Size;
  /** The most memory that one run can then get. */
  reachMib: number;
}

const SCALE = { concurrency: 'runs per worker', minReplicas: 'fewest workers', maxReplicas: 'most workers' } as const;
const SETTINGS = Object.keys(SCALE) as (keyof typeof SCALE)[];

export function presentSetup(state: ProjectState, environment: EnvironmentState): Setup {
  const { concurrency, minReplicas, maxReplicas } = environment.settings;
  const running = presentSize(state, environment);
  const entry = findSize(state.catalogue, running.name);
  // A price that was set after the deployment is the one that counts.
  const size = copyOf(entry && sameNumbers(entry, running) ? entry : running);
  const escalation = environment.escalationSize === null ? null : { maxSize: environment.escalationSize };
  return { size, concurrency, minReplicas, maxReplicas, escalation };
}

/** The one change that leads from one setup to another. */
export function setupChange(environment: string, from: Setup, to: Setup): Change & { kind: 'set_up' } {
  const { size, escalation, ...scale } = to;
  const tuning = { ...scale, escalationSize: escalation?.maxSize ?? null };
  return { kind: 'set_up', environment, size: sameNumbers(from.size, size) ? null : size.name, tuning };
}

/** Tries a setup against the quota as the server will try it: during its rollout, and afterwards. */
export function planSetup(start: ProjectState, environment: string, from: Setup, to: Setup): SetupPlan {
  const { next, reached } = transition(start, setupChange(environment, from, to));
  const end = settled(next, ({ name }) => name === environment);
  const overruns = [next, end].flatMap((state) => findOverrun(start, state, reached) ?? []);
  const needed = eachResource((resource) =>
    Math.max(start.quota[resource], ...overruns.map((overrun) => overrun.needed[resource])),
  );
  const raiseQuota = {
    command: `berthage admin quota set --project ${start.name} --cpu ${cpuQuantity(needed.cpuMillis)} --memory ${memoryQuantity(needed.memoryMib)}`,
    description: 'needs an operator',
  };
  const commands = commandsFor(start, environment, from, to);
  const needOf = (state: ProjectState): Resources =>
    isNeverDeployed(environmentIn(state, environment)) && commands.length > 0
      ? needOnceDeployed(state, environment)
      : projectNeed(state);

  // Other workers' reservations are temporary, so they are left out when working out the room for growth. Only memory
  // matters, since a worker that grows takes no more CPU.
  const calm = { ...end, environments: end.environments.map((one) => ({ ...one, sideSizes: [] })) };
  const roomMib = start.quota.memoryMib - needOf(calm).memoryMib;
  const larger = availableSizes(start.catalogue).filter(
    ({ memoryMib }) => memoryMib > to.size.memoryMib && memoryMib - to.size.memoryMib <= roomMib,
  );
  const ceilingMib = findSize(start.catalogue, to.escalation?.maxSize ?? null)?.memoryMib ?? 0;
  return {
    fixes: [...(overruns.length > 0 ? [raiseQuota] : []), ...commands],
    fits: overruns.length === 0,
    after: needOf(end),
    roomFor: larger.at(-1) ?? to.size,
    reachMib: (larger.findLast(({ memoryMib }) => memoryMib <= ceilingMib) ?? to.size).memoryMib,
  };
}

/** The setup with the most replicas that fit the quota. Undefined if not even `atLeast` of them fit. */
export function mostReplicas(setup: Setup, atLeast: number, fits: (setup: Setup) => boolean): Setup | undefined {
  for (let maxReplicas = setup.maxReplicas; maxReplicas >= atLeast; maxReplicas--) {
    const fewer = { ...setup, maxReplicas, minReplicas: Math.min(setup.minReplicas, maxReplicas) };
    if (fits(fewer)) return fewer;
  }
  return undefined;
}

/**
 * What is lowered comes before the size and what is raised after it, so that no step needs more quota than the whole
 * change. A ceiling comes before a smaller size, which relies on it.
 */
function commandsFor({ catalogue }: ProjectState, environment: string, from: Setup, to: Setup): Fix[] {
  const configure = (moves: (setting: keyof typeof SCALE) => boolean): Fix[] => {
    const moved = SETTINGS.filter(moves);
    const flags = moved.map((setting) => `--${setting.replace('Replicas', '-replicas')} ${to[setting]}`);
    const description = moved.map((setting) => `${SCALE[setting]}: ${from[setting]} to ${to[setting]}`).join(', ');
    return moved.length > 0 ? [{ command: `berthage env update ${environment} ${flags.join(' ')}`, description }] : [];
  };
  const raises = configure((setting) => to[setting] > from[setting]);
  const resize = {
    command: `berthage worker-size set ${to.size.name ?? ''} --env ${environment}${raises.length > 0 ? ' --watch' : ''}`,
    description: `${formatSize(from.size)} to ${formatSize(to.size)}`,
  };
  const ceiling = findSize(catalogue, to.escalation?.maxSize ?? null);
  const escalate =
    ceiling && ceiling.name !== from.escalation?.maxSize
      ? [
          {
            command: `berthage worker-size escalate ${ceiling.name} --env ${environment}`,
            description: `lets a worker grow to ${formatMemory(ceiling.memoryMib)} when a run needs it`,
          },
        ]
      : [];
  const sizing = [...(sameNumbers(from.size, to.size) ? [] : [resize]), ...escalate];
  return [
    ...configure((setting) => to[setting] < from[setting]),
    ...(to.size.memoryMib < from.size.memoryMib ? sizing.reverse() : sizing),
    ...raises,
  ];
}
