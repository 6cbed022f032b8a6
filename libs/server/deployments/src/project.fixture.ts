import { copyOf } from '@berthage/catalogue';
import type { CatalogueSize, EnvironmentSettings, Size } from '@berthage/contracts';
import { Problem } from '@berthage/platform';
import { planChange } from './planning/plan-change';
import type { Change } from './planning/transition';
import { environmentIn, type EnvironmentState, NO_OWN_SIZE, type ProjectState, withEnvironment } from './project-state';
import { ownSizeAfterFailure } from './resolution/undo-resize';

function entry(name: string, label: string, cpuMillis: number, memoryMib: number): CatalogueSize {
  const numbers = { cpuMillis, memoryMib, memoryRequestMib: memoryMib, priceMicrosPerHour: null };
  return { name, label, ...numbers, offered: true, default: name === 'small-2x' };
}

export const SIZES = [
  entry('micro', 'Micro', 250, 256),
  entry('small-1x', 'Small 1x', 500, 512),
  entry('small-2x', 'Small 2x', 1000, 1024),
  entry('medium-1x', 'Medium 1x', 1000, 2048),
  entry('medium-2x', 'Medium 2x', 2000, 4096),
];

export function sizeNamed(name: string): Size {
  const size = SIZES.find((candidate) => candidate.name === name);
  if (size === undefined) throw new Error(`There is no size ${name}`);
  return copyOf(size);
}

export function environment(
  name: string,
  settings: Partial<EnvironmentSettings> = {},
  more: Partial<EnvironmentState> = {},
): EnvironmentState {
  return {
    id: `env_${name}`,
    name,
    hosting: 'managed',
    settings: {
      minReplicas: 1,
      maxReplicas: 2,
      concurrency: 10,
      drainGraceMs: 5000,
      unsafeDrainGraceMs: 300_000,
      spareWorker: false,
      ...settings,
    },
    legacyResources: null,
    ownSize: NO_OWN_SIZE,
    escalationSize: null,
    sideSizes: [],
    rollingOut: null,
    active: null,
    lastActive: null,
    stopped: null,
    lastNumber: 0,
    createdAtMs: 0,
    ...more,
  };
}

export function project(...environments: EnvironmentState[]): ProjectState {
  return {
    id: 'prj_agent',
    name: 'acme/agent',
    quota: { cpuMillis: 1_000_000, memoryMib: 1_000_000 },
    catalogue: { sizes: SIZES, maxWorkerMemoryMib: null },
    defaultSizeName: null,
    environments,
  };
}

export function setSize(name: string | null, size: string | null): Change {
  return { kind: 'set_size', environment: name, size, graces: {} };
}

export function deploy(name: string, artifactId = 'art_1', settings: Partial<EnvironmentSettings> = {}): Change {
  return { kind: 'deploy', environment: name, release: { reason: 'deploy', artifactId, source: null }, settings };
}

export function scale(name: string, settings: Partial<EnvironmentSettings>): Change {
  return { kind: 'configure', environment: name, settings };
}

export function editSize(state: ProjectState, name: string, edit: Partial<CatalogueSize>): ProjectState {
  const sizes = state.catalogue.sizes.map((size) => (size.name === name ? { ...size, ...edit } : size));
  return { ...state, catalogue: { ...state.catalogue, sizes } };
}

/** Plans a change and writes it as the store would, giving each new deployment its id and time. */
export function begin(state: ProjectState, change: Change, createdAtMs = 0): ProjectState {
  const { next } = planChange(state, change);
  const environments = next.environments.map((one) =>
    one.rollingOut?.id === ''
      ? { ...one, rollingOut: { ...one.rollingOut, id: `dep_${one.name}_${one.rollingOut.number}`, createdAtMs } }
      : one,
  );
  return { ...next, environments };
}

export function activate(state: ProjectState, name: string): ProjectState {
  const one = environmentIn(state, name);
  const active = one.rollingOut;
  return active ? withEnvironment(state, { ...one, rollingOut: null, active, lastActive: active }) : state;
}

export function fail(state: ProjectState, name: string): ProjectState {
  const one = environmentIn(state, name);
  if (one.rollingOut === null) return state;
  // With nothing active, a deployment that was once active can only have been stopped.
  const stopped = one.active ? null : one.lastActive;
  return withEnvironment(state, { ...one, rollingOut: null, stopped, ownSize: ownSizeAfterFailure(state, one) });
}

export function finishRollouts(state: ProjectState): ProjectState {
  return state.environments.reduce((next, { name }) => activate(next, name), state);
}

/** The project after the changes, each rolled out before the next. */
export function after(state: ProjectState, ...changes: Change[]): ProjectState {
  return changes.reduce((next, change) => finishRollouts(begin(next, change)), state);
}

export function orRefusal<Result>(work: () => Result): Result | Problem {
  try {
    return work();
  } catch (error) {
    if (error instanceof Problem) return error;
    throw error;
  }
}

export function refusalOf(state: ProjectState, change: Change, ifMatch?: string): Problem {
  const outcome = orRefusal(() => planChange(state, change, ifMatch));
  if (outcome instanceof Problem) return outcome;
  throw new Error('The change was accepted');
}
