import { Problem } from '@berthage/platform';
import fc from 'fast-check';
import type { Change } from './planning/transition';
import {
  activate,
  begin,
  deploy,
  environment,
  fail,
  orRefusal,
  project,
  scale,
  setSize,
  SIZES,
} from './project.fixture';
import type { ProjectState } from './project-state';

export type Event = Change | { kind: 'activate' | 'fail'; environment: string };

/** fast-check tries 100 cases of each property, and properties.full.test.ts asks for more. */
export const SEEDED = { seed: 1 };

const name = fc.constantFrom('production', 'staging', 'preview');
const size = fc.constantFrom(null, ...SIZES.map((one) => one.name));
const settings = fc
  .record({ maxReplicas: fc.integer({ min: 1, max: 6 }), minReplicas: fc.nat(3) }, { requiredKeys: [] })
  .map((some) => ({ ...some }));

export const anyChange: fc.Arbitrary<Change> = fc.oneof(
  fc.tuple(name, size).map(([of, to]) => setSize(of, to)),
  size.map((to) => setSize(null, to)),
  name.map((of) => deploy(of)),
  fc.tuple(name, settings).map(([of, to]) => deploy(of, 'art_2', to)),
  fc.tuple(name, settings).map(([of, to]) => scale(of, to)),
  fc.record({ kind: fc.constantFrom('start', 'stop'), environment: name }),
);

export const anyEvents: fc.Arbitrary<Event[]> = fc.array(
  fc.oneof(
    { weight: 2, arbitrary: anyChange },
    { weight: 1, arbitrary: fc.record({ kind: fc.constantFrom('activate', 'activate', 'fail'), environment: name }) },
  ),
  { maxLength: 25, size: 'max' },
);

/** A refused change leaves the project as it was. */
export function happen(state: ProjectState, event: Event): ProjectState {
  if (event.kind === 'activate') return activate(state, event.environment);
  if (event.kind === 'fail') return fail(state, event.environment);
  const next = orRefusal(() => begin(state, event as Change));
  return next instanceof Problem ? state : next;
}

/** A project that some history has led to, with a quota that may since have been lowered below its need. */
export const anyProject: fc.Arbitrary<ProjectState> = fc
  .tuple(anyEvents, fc.integer({ min: 1, max: 24 }), fc.integer({ min: 1, max: 32 }))
  .map(([events, cpus, gigabytes]) => {
    const empty = project(
      environment('production'),
      environment('staging', { maxReplicas: 1 }),
      environment('preview', {}, { legacyResources: { cpuMillis: 300, memoryMib: 3000 } }),
      environment('on-site', {}, { hosting: 'customer' }),
    );
    return { ...events.reduce(happen, empty), quota: { cpuMillis: cpus * 1000, memoryMib: gigabytes * 1024 } };
  });
