import type { Catalogue } from '@berthage/catalogue';
import type {
  DeploymentReason,
  DeploymentSource,
  EnvironmentSettings,
  Hosting,
  Resources,
  Size,
  SizeSource,
} from '@berthage/contracts';
import { Problem } from '@berthage/platform';

/** An environment's own size: a catalogue name, or `pinned` to its last active deployment's numbers, or neither. */
export interface OwnSize {
  name: string | null;
  pinned: boolean;
}

export const NO_OWN_SIZE: OwnSize = { name: null, pinned: false };

/** What a resize changed the environment's own size from and to. */
export interface SizeUndo {
  from: OwnSize;
  to: OwnSize;
}

/** The settings that can change together with a size. */
export interface Tuning extends Pick<EnvironmentSettings, 'minReplicas' | 'maxReplicas' | 'concurrency'> {
  escalationSize: string | null;
}

export interface Deployed {
  id: string;
  number: number;
  artifactId: string;
  reason: DeploymentReason;
  size: Size;
  sizeSource: SizeSource;
  source: DeploymentSource | null;
  notes: string[];
  drainGraceMs: number | null;
  unsafeDrainGraceMs: number | null;
  sizeUndo: SizeUndo | null;
  /**
   * The settings that were changed together with the size. `after` applies if the rollout succeeds, and `before` if it
   * fails.
   */
  pendingTuning?: Record<'before' | 'after', Tuning> | null;
  rolledBackFrom: string | null;
  workflows: string[];
  createdAtMs: number;
}

export interface EnvironmentState {
  id: string;
  name: string;
  hosting: Hosting;
  settings: EnvironmentSettings;
  legacyResources: Resources | null;
  ownSize: OwnSize;
  escalationSize: string | null;
  /** The sizes of the live workers that have grown, or that were started at another size than the environment's. */
  sideSizes: readonly Resources[];
  rollingOut: Deployed | null;
  active: Deployed | null;
  /** The newest deployment that became active, whatever has become of it since. */
  lastActive: Deployed | null;
  /** What `start` would deploy again. Null while the environment is running. */
  stopped: Deployed | null;
  lastNumber: number;
  createdAtMs: number;
}

/** All that a decision about a project's sizes, deployments and quota rests on. */
export interface ProjectState {
  id: string;
  /** `org/slug` */
  name: string;
  quota: Resources;
  catalogue: Catalogue;
  defaultSizeName: string | null;
  environments: readonly EnvironmentState[];
}

/**
 * The deployment that the environment is rolling out, or else the active one. Null unless the environment is running.
 */
export function targetOf(environment: EnvironmentState): Deployed | null {
  return environment.rollingOut ?? environment.active;
}

export function isNeverDeployed(environment: EnvironmentState): boolean {
  return targetOf(environment) === null && environment.stopped === null;
}

export function environmentIn(state: ProjectState, name: string): EnvironmentState {
  const environment = state.environments.find((candidate) => candidate.name === name);
  if (environment === undefined) throw Problem.notFound(`The environment ${name} of ${state.name}`);
  return environment;
}

export function withEnvironment(state: ProjectState, changed: EnvironmentState): ProjectState {
  return { ...state, environments: state.environments.map((other) => (other.id === changed.id ? changed : other)) };
}
