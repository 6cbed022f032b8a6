import { sameNumbers } from '@berthage/catalogue';
import { Problem } from '@berthage/platform';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { anyChange, anyProject, SEEDED } from '../history.fixture';
import {
  activate,
  after,
  begin,
  deploy,
  editSize,
  environment,
  orRefusal,
  project,
  refusalOf,
  scale,
  setSize,
} from '../project.fixture';
import { environmentIn, targetOf, withEnvironment } from '../project-state';
import { planChange } from './plan-change';

const empty = project(
  environment('production'),
  environment('staging'),
  environment('preview'),
  environment('on-site', {}, { hosting: 'customer' }),
);
const running = after(empty, deploy('production'), setSize('staging', 'micro'), deploy('staging', 'art_2'));
const stop = { kind: 'stop', environment: 'production' } as const;
const start = { ...stop, kind: 'start' } as const;
const outline = (state, change) =>
  planChange(state, change).changes.map(({ environment, to, source, replacesWorkers }) => [
    environment,
    to.name,
    source,
    replacesWorkers,
  ]);
const production = (state) => environmentIn(state, 'production');

describe('setting a size', () => {
  it('rolls the same artifact out at the new size, while the old deployment stays active', () => {
    const { next } = planChange(running, { ...setSize('production', 'medium-1x'), graces: { drainGraceMs: 0 } });
    expect(production(next)).toMatchObject({
      active: production(running).active,
      rollingOut: {
        number: 2,
        reason: 'resize',
        artifactId: 'art_1',
        size: { name: 'medium-1x' },
        drainGraceMs: 0,
        unsafeDrainGraceMs: null,
      },
    });
  });

  it("as the project's default reaches the managed environments that have none of their own", () => {
    expect(outline(running, setSize(null, 'medium-1x'))).toEqual([
      ['production', 'medium-1x', 'project', true],
      ['preview', 'medium-1x', 'project', false],
    ]);
  });

  it('is only remembered by a stopped environment, until it starts', () => {
    const remembered = after(running, stop, setSize('production', 'micro'));
    expect(targetOf(production(remembered))).toBeNull();
    expect(production(begin(remembered, start)).rollingOut).toMatchObject({
      artifactId: 'art_1',
      size: { name: 'micro' },
    });
  });

  it('restarts nothing for equal numbers under another name', () => {
    const twins = editSize(running, 'medium-1x', { memoryMib: 1024, memoryRequestMib: 1024 });
    expect(production(begin(twins, setSize('production', 'medium-1x')))).toMatchObject({
      rollingOut: null,
      ownSize: { name: 'medium-1x' },
    });
  });

  it('in mid-rollout supersedes it, and keeps its code', () => {
    const state = begin(begin(running, deploy('production', 'art_3')), setSize('production', 'micro'));
    expect(production(state)).toMatchObject({
      active: { number: 1 },
      rollingOut: { number: 3, artifactId: 'art_3', size: { name: 'micro' } },
    });
  });

  it('makes a deployment exactly where the numbers of a running environment change', () => {
    const anyResize = anyChange.filter(({ kind }) => kind === 'set_size');
    fc.assert(
      fc.property(anyProject, anyResize, (some, change) => {
        const state = { ...some, quota: empty.quota };
        const { next, changes } = planChange(state, change);
        for (const before of state.environments) {
          const [was, is] = [targetOf(before), targetOf(environmentIn(next, before.name))];
          const differs = was !== null && !sameNumbers(was.size, is.size);
          expect(is !== was).toBe(differs);
          expect(is?.artifactId).toBe(was?.artifactId);
          expect(changes.some((one) => one.environment === before.name && one.replacesWorkers)).toBe(differs);
        }
      }),
      SEEDED,
    );
  });
});

describe('clearing', () => {
  it("an environment's size moves it to the project default, with new workers only if that differs", () => {
    const clear = setSize('staging', null);
    expect(outline(after(running, setSize(null, 'small-1x')), clear)).toEqual([
      ['staging', 'small-1x', 'project', true],
    ]);
    expect(outline(after(running, setSize(null, 'micro')), clear)).toEqual([['staging', 'micro', 'project', false]]);
    expect(outline(running, clear)).toEqual([['staging', 'micro', 'last_deployed', false]]);
  });

  it('the project default restarts nothing', () => {
    expect(outline(after(running, setSize(null, 'medium-1x')), setSize(null, null))).toEqual([
      ['production', 'medium-1x', 'last_deployed', false],
      ['preview', 'small-2x', 'default', false],
    ]);
  });
});

describe('other changes', () => {
  it('a start of what runs, a second stop and a scale make no deployment', () => {
    for (const changes of [[start], [stop, stop], [scale('production', { maxReplicas: 9 })]]) {
      expect(production(after(running, ...changes)).lastNumber).toBe(1);
    }
  });

  it('a stop in mid-rollout keeps the code that was proved', () => {
    expect(production(after(begin(running, deploy('production', 'art_3')), stop, start)).active.artifactId).toBe(
      'art_1',
    );
  });

  it.each([
    ['NOT_DEPLOYED', { ...start, environment: 'preview' }],
    ['NOT_DEPLOYED', { ...stop, environment: 'preview' }],
    ['NOT_FOUND', deploy('nowhere')],
    ['INVALID_STATE', deploy('on-site')],
    ['VALIDATION_FAILED', scale('production', { minReplicas: 3 })],
  ])('answers %s to %j', (code, change) => {
    expect(refusalOf(running, change).code).toBe(code);
  });

  it('leave the state that they are given untouched, accepted or refused', () => {
    const outcomes = new Set();
    fc.assert(
      fc.property(anyProject, anyChange, (state, change) => {
        const before = JSON.stringify([state, change]);
        outcomes.add(orRefusal(() => planChange(state, change)) instanceof Problem);
        expect(JSON.stringify([state, change])).toBe(before);
      }),
      SEEDED,
    );
    expect(outcomes.size).toBe(2);
  });
});

describe('a confirmed preview', () => {
  const change = setSize('production', 'medium-1x');
  const { etag } = planChange(running, change);

  it.each([etag, `W/${etag}`, etag.replaceAll('"', ''), `"other", ${etag}`, '*'])(
    'is applied with the tag %s',
    (tag) => {
      expect(planChange(running, change, tag).etag).toBe(etag);
    },
  );

  it.each([
    ['a deploy', after(running, deploy('production', 'art_3'))],
    ['a resize', after(running, setSize('staging', 'small-1x'))],
    ['a new default', after(running, setSize(null, 'small-2x'))],
    ['a scale', after(running, scale('production', { maxReplicas: 3 }))],
    ['a stop', after(running, stop)],
    ['an edit to the size', editSize(running, 'medium-1x', { cpuMillis: 1500 })],
  ])('is refused after %s', (_, state) => {
    expect(refusalOf(state, change, etag).code).toBe('DRY_RUN_STALE');
  });

  it('is refused for another change, or with an empty tag', () => {
    expect(refusalOf(running, setSize('production', 'micro'), etag).code).toBe('DRY_RUN_STALE');
    expect(refusalOf(running, change, '').code).toBe('DRY_RUN_STALE');
  });

  it.each([[{ settings: { concurrency: 3 } }], [{ settings: {}, escalationSize: 'medium-2x' }]])(
    'of advice is refused after %j, which it would undo',
    (edit) => {
      const tuning = { minReplicas: 1, maxReplicas: 1, concurrency: 2, escalationSize: null };
      const advice = { kind: 'set_up', environment: 'production', size: null, tuning };
      const edited = after(running, { kind: 'configure', environment: 'production', ...edit });
      expect(refusalOf(edited, advice, planChange(running, advice).etag).code).toBe('DRY_RUN_STALE');
    },
  );

  it('outlasts a rollout that finishes and a reservation', () => {
    const rolling = begin(running, deploy('production', 'art_3'));
    const finished = activate(rolling, 'production');
    const reserving = withEnvironment(finished, {
      ...production(finished),
      sideSizes: [{ cpuMillis: 2000, memoryMib: 4096 }],
    });
    expect(planChange(reserving, change).etag).toBe(planChange(rolling, change).etag);
  });
});
