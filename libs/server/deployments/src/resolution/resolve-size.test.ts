import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { anyEvents, anyProject, happen, SEEDED } from '../history.fixture';
import { after, deploy, editSize, environment, project, refusalOf, setSize, sizeNamed } from '../project.fixture';
import { environmentIn } from '../project-state';
import { presentSize, resolveSize } from './resolve-size';

const two = project(environment('production'), environment('staging'));
const resolved = (state, name = 'production') => {
  const { size, source } = resolveSize(state, environmentIn(state, name));
  return [size.name, source];
};
const retire = (state, name) => editSize(state, name, { offered: false });

describe('the size of a deploy', () => {
  it('comes from the first source that has one', () => {
    const sources = [
      ['micro', 'environment'],
      ['small-1x', 'project'],
      ['medium-1x', 'last_deployed'],
      ['small-2x', 'default'],
    ];
    fc.assert(
      fc.property(fc.boolean(), fc.boolean(), fc.boolean(), (hasOwn, hasDefault, wasDeployed) => {
        const production = environment(
          'production',
          {},
          {
            ownSize: { name: hasOwn ? 'micro' : null, pinned: false },
            lastActive: wasDeployed ? { size: sizeNamed('medium-1x') } : null,
          },
        );
        const state = { ...project(production), defaultSizeName: hasDefault ? 'small-1x' : null };
        expect(resolved(state)).toEqual(sources[[hasOwn, hasDefault, wasDeployed, true].indexOf(true)]);
      }),
      SEEDED,
    );
  });

  it.each([
    [700, 700],
    [3000, 1024],
  ])('keeps the CPU of imported resources, and of %i MiB keeps %i', (memoryMib, kept) => {
    const imported = environment('production', {}, { legacyResources: { cpuMillis: 3000, memoryMib } });
    expect(resolveSize(project(imported), imported)).toMatchObject({
      source: 'last_deployed',
      size: { name: null, cpuMillis: 3000, memoryMib: kept, memoryRequestMib: kept },
    });
  });

  it('picks up an edit to the catalogue only at the next deploy, which says so', () => {
    const edited = editSize(after(two, setSize('production', 'micro'), deploy('production')), 'micro', {
      memoryMib: 512,
    });
    expect(presentSize(edited, environmentIn(edited, 'production')).memoryMib).toBe(256);
    expect(environmentIn(after(edited, deploy('production')), 'production').active).toMatchObject({
      size: { memoryMib: 512 },
      notes: [expect.stringContaining('Micro has been edited')],
    });
  });
});

describe('a size is refused', () => {
  it('if it is unknown, naming those on offer', () => {
    expect(refusalOf(retire(two, 'micro'), setSize('production', 'huge'))).toMatchObject({
      code: 'SIZE_UNKNOWN',
      message: expect.stringContaining('are small-1x, small-2x, medium-1x, medium-2x.'),
    });
  });

  it('if it can never fit the pool, whether chosen or inherited', () => {
    const small = { ...two, catalogue: { ...two.catalogue, maxWorkerMemoryMib: 512 } };
    expect(refusalOf(small, setSize('production', 'small-2x')).code).toBe('SIZE_TOO_LARGE');
    expect(refusalOf(small, deploy('production')).code).toBe('SIZE_TOO_LARGE');
  });

  it.each([
    ['customer', 'customer-hosted'],
    ['serverless', 'serverless'],
  ] as const)('on a %s environment, with that reason', (hosting, words) => {
    expect(refusalOf(project(environment('edge', {}, { hosting })), setSize('edge', 'micro'))).toMatchObject({
      code: 'SIZE_NOT_APPLICABLE',
      message: expect.stringContaining(words),
    });
  });
});

describe('a retired size', () => {
  const inherited = retire(after(two, setSize(null, 'micro'), deploy('production')), 'micro');

  it('stays with an environment that is on it, through deploys and a stop', () => {
    const stop = { kind: 'stop', environment: 'production' } as const;
    const later = after(inherited, deploy('production', 'art_2'), stop, { ...stop, kind: 'start' });
    expect(environmentIn(later, 'production').active).toMatchObject({ size: { name: 'micro' }, sizeSource: 'project' });
    expect(resolved(after(inherited, setSize('production', 'micro')))).toEqual(['micro', 'environment']);
  });

  it('is neither inherited nor chosen by another', () => {
    expect(resolved(inherited, 'staging')).toEqual(['small-2x', 'default']);
    expect(refusalOf(inherited, setSize('staging', 'micro')).code).toBe('SIZE_RETIRED');
    expect(refusalOf(inherited, setSize(null, 'micro')).code).toBe('SIZE_RETIRED');
  });

  it('cannot be returned to', () => {
    const left = after(inherited, setSize('production', 'small-1x'));
    expect(refusalOf(left, setSize('production', 'micro')).code).toBe('SIZE_RETIRED');
    expect(resolved(after(left, setSize('production', null)))).toEqual(['small-1x', 'last_deployed']);
  });

  it('never reaches an environment that is not on it, whatever happens', () => {
    // A rollout that can still fail has not left the size that it would go back to.
    const isOn = (name, { ownSize, rollingOut, lastActive, stopped }) =>
      [ownSize, rollingOut?.sizeUndo?.from, rollingOut?.size, lastActive?.size, stopped?.size].some(
        (size) => size?.name === name,
      );
    fc.assert(
      fc.property(anyProject, fc.constantFrom('micro', 'small-1x', 'medium-1x'), anyEvents, (start, name, events) => {
        events.reduce(
          (state, event) => {
            const next = happen(state, event);
            const newcomers = next.environments.filter(
              (one) => isOn(name, one) && !isOn(name, environmentIn(state, one.name)),
            );
            expect(newcomers).toEqual([]);
            return next;
          },
          retire(start, name),
        );
      }),
      SEEDED,
    );
  });
});
