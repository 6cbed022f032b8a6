import { sameNumbers } from '@berthage/catalogue';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { anyProject, SEEDED } from '../history.fixture';
import {
  after,
  begin,
  deploy,
  editSize,
  environment,
  fail,
  finishRollouts,
  project,
  setSize,
  SIZES,
} from '../project.fixture';
import { environmentIn, NO_OWN_SIZE } from '../project-state';
import { resolveSize } from './resolve-size';

const plain = after(project(environment('production')), deploy('production'));
const onSmall = after(plain, setSize('production', 'small-1x'));
const failing = (state, ...changes) =>
  fail(
    changes.reduce((next, change) => begin(next, change), state),
    'production',
  );
const own = (state) => environmentIn(state, 'production').ownSize;
const named = (name) => ({ name, pinned: false });

describe('after a failed resize', () => {
  it("the environment's own size goes back, also to none", () => {
    expect(own(failing(onSmall, setSize('production', 'micro')))).toEqual(named('small-1x'));
    expect(own(failing(plain, setSize('production', 'micro')))).toEqual(NO_OWN_SIZE);
  });

  it('a size that was cleared comes back', () => {
    expect(own(failing(after(onSmall, setSize(null, 'micro')), setSize('production', null)))).toEqual(
      named('small-1x'),
    );
  });

  it('a setting that was changed since stays', () => {
    expect(own(failing(onSmall, setSize('production', 'micro'), setSize('production', null)))).toEqual(NO_OWN_SIZE);
  });

  it('a resize that was superseded before it was proved goes back too', () => {
    const toMicro = setSize('production', 'micro');
    expect(own(failing(plain, toMicro, setSize('production', 'medium-1x')))).toEqual(NO_OWN_SIZE);
    expect(own(failing(onSmall, toMicro, deploy('production', 'art_2')))).toEqual(named('small-1x'));
  });

  it('a new project default stays, and the environment is pinned to its earlier size', () => {
    const state = failing(plain, setSize(null, 'micro'));
    expect(state.defaultSizeName).toBe('micro');
    expect(own(state)).toEqual(named('small-2x'));
  });

  it('it is pinned to the numbers where the catalogue no longer has them', () => {
    const state = failing(editSize(plain, 'small-2x', { cpuMillis: 3000 }), setSize(null, 'micro'));
    expect(resolveSize(state, environmentIn(state, 'production'))).toMatchObject({
      source: 'environment',
      size: { cpuMillis: 1000 },
    });
  });

  it('the next deploy gets the size that kept serving, whatever went before', () => {
    const anyResize = fc
      .tuple(fc.constantFrom('production', null), fc.constantFrom(...SIZES))
      .map(([name, size]) => setSize(name, size.name));
    // Naming the size that is already rolling out changes the setting without a rollout, and that stays.
    const anyResizes = fc.uniqueArray(anyResize, { minLength: 1, maxLength: 3, selector: ({ size }) => size });
    fc.assert(
      fc.property(anyProject, anyResizes, (start, resizes) => {
        const serving = after({ ...finishRollouts(start), quota: plain.quota }, deploy('production'));
        const state = failing(serving, ...resizes);
        const production = environmentIn(state, 'production');
        expect(sameNumbers(resolveSize(state, production).size, production.active.size)).toBe(true);
      }),
      SEEDED,
    );
  });
});

it('a failed deploy of new code leaves the size alone', () => {
  expect(own(failing(onSmall, deploy('production', 'art_2')))).toEqual(named('small-1x'));
});
