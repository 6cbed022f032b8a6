import { Problem } from '@berthage/platform';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { anyChange, anyProject, SEEDED } from '../history.fixture';
import { planChange } from '../planning/plan-change';
import { transition } from '../planning/transition';
import {
  after,
  begin,
  deploy,
  editSize,
  environment,
  finishRollouts,
  orRefusal,
  project,
  refusalOf,
  scale,
  setSize,
  SIZES,
} from '../project.fixture';
import { environmentIn } from '../project-state';
import { presentSize } from '../resolution/resolve-size';

const limited = (state, gigabytes) => ({ ...state, quota: { cpuMillis: 100_000, memoryMib: gigabytes * 1024 } });
const running = after(project(environment('production')), deploy('production'));
const commands = ({ extras }) => extras.fixes.map(({ command }) => command);

describe('a refusal', () => {
  it('names the size, the need, the quota and the fixes', () => {
    const { message, extras } = refusalOf(limited(running, 8), setSize('production', 'medium-2x'));
    expect(message).toBe(
      'Medium 2x does not fit the quota of acme/agent: it would need 12 GB of memory, and the quota is 8 GB.',
    );
    expect(extras.fixes).toEqual([
      { command: 'berthage worker-size set medium-1x --env production', description: 'needs 6 GB' },
      { command: 'berthage env update production --max-replicas 1', description: 'then Medium 2x needs 8 GB' },
    ]);
  });

  it('names the size that was asked for, though an environment runs at the same numbers under another name', () => {
    const twins = editSize(project(environment('production'), environment('staging')), 'medium-1x', {
      memoryMib: 1024,
      memoryRequestMib: 1024,
    });
    const state = after(
      twins,
      setSize(null, 'micro'),
      deploy('staging'),
      setSize('production', 'small-2x'),
      deploy('production'),
    );
    const following = {
      ...state,
      environments: state.environments.map((one) => ({ ...one, ownSize: { name: null, pinned: false } })),
    };
    expect(refusalOf(limited(following, 4), setSize(null, 'medium-1x')).message).toMatch(/^Medium 1x does not fit/);
  });

  it('says which environment to stop', () => {
    const state = after(project(environment('production'), environment('staging')), deploy('staging'));
    expect(commands(refusalOf(limited(state, 3), deploy('production')))).toEqual(['berthage env stop staging']);
  });

  it('says when a smaller size has to roll out first', () => {
    expect(refusalOf(limited(running, 3), scale('production', { maxReplicas: 5 })).extras.fixes[0]).toEqual({
      command: 'berthage worker-size set small-1x --env production',
      description: 'then, once that has rolled out, this needs 3 GB',
    });
  });

  it("does not count on the success of another environment's rollout", () => {
    const both = after(
      project(environment('production'), environment('staging')),
      deploy('production'),
      deploy('staging'),
    );
    const shrinking = begin(limited(both, 6), setSize('staging', 'micro'));
    expect(commands(refusalOf(shrinking, scale('production', { maxReplicas: 9 })))[0]).toBe(
      'berthage worker-size set micro --env production',
    );
  });

  it('lowers the minimum along with the maximum', () => {
    const refusal = refusalOf(limited(running, 4), scale('production', { minReplicas: 5, maxReplicas: 5 }));
    expect(commands(refusal)).toContain('berthage env update production --min-replicas 3 --max-replicas 3');
  });

  it('does not offer the size that the environment already has', () => {
    expect(commands(refusalOf(limited(running, 5), setSize('production', 'medium-1x')))).toEqual([
      'berthage env update production --max-replicas 1',
    ]);
  });

  it('offers no retired size, and nothing when nothing fits', () => {
    const small = after(running, setSize('production', 'micro'));
    const retired = editSize(limited(small, 7), 'medium-1x', { offered: false });
    expect(commands(refusalOf(retired, setSize('production', 'medium-2x')))).toEqual([
      'berthage worker-size set small-2x --env production',
    ]);
    expect(commands(refusalOf(limited(project(environment('production')), 0.25), deploy('production')))).toEqual([]);
  });
});

/** Reads a fix as a user would: the command, and after "then" the refused change once more. */
function changesOf({ command, description }, refused) {
  const words = command.split(' ');
  const flag = (name) => (words.includes(name) ? words[words.indexOf(name) + 1] : null);
  const settings = Object.fromEntries(
    ['min', 'max'].flatMap((end) =>
      flag(`--${end}-replicas`) ? [[`${end}Replicas`, Number(flag(`--${end}-replicas`))]] : [],
    ),
  );
  const first = {
    'worker-size set': () => setSize(flag('--env'), words[3]),
    'deploy --env': () => deploy(words[3], 'art_2', settings),
    'env update': () => scale(words[3], settings),
    'env stop': () => ({ kind: 'stop', environment: words[3] }),
  }[`${words[1]} ${words[2]}`]();
  return description.startsWith('then') ? [first, refused] : [first];
}

/** The user waits for the rollouts that the first command begins, and for no others. */
function fits(state, [first, then]) {
  const outcome = orRefusal(() => {
    const begun = begin(state, first);
    const environments = finishRollouts(begun).environments.map((finished, at) =>
      finished.lastNumber > state.environments[at].lastNumber ? finished : begun.environments[at],
    );
    return then && planChange({ ...begun, environments }, then);
  });
  return !(outcome instanceof Problem);
}

function forEachRefusal(check) {
  let refusals = 0;
  fc.assert(
    fc.property(anyProject, fc.array(anyChange, { minLength: 5, maxLength: 5 }), (state, changes) => {
      for (const change of changes) {
        const refusal = orRefusal(() => planChange(state, change));
        if (!(refusal instanceof Problem) || refusal.code !== 'QUOTA_EXCEEDED') continue;
        refusals++;
        check(
          state,
          change,
          refusal.extras.fixes.map((fix) => changesOf(fix, change)),
        );
      }
    }),
    { ...SEEDED, numRuns: 700 },
  );
  expect(refusals).toBeGreaterThan(200);
}

// One test, since generating the refusals costs more than judging them.
it('of the fixes for any refusal, each fits, with the largest size and the highest replica count that do', () => {
  forEachRefusal((state, change, fixes) => {
    expect(fixes.filter((fix) => !fits(state, fix))).toEqual([]);

    const again = change.kind === 'set_size' ? [] : [change];
    const largest = SIZES.findLast(({ name }) => fits(state, [setSize(change.environment, name), ...again]));
    const isPresent =
      change.kind === 'set_size' &&
      transition(state, change).reached.every(
        (name) => presentSize(state, environmentIn(state, name)).name === largest?.name,
      );
    expect(fixes.find(([first]) => first.kind === 'set_size')?.[0].size).toBe(isPresent ? undefined : largest?.name);

    for (const [first, then] of fixes.filter(([{ settings }]) => settings)) {
      const asked = change.settings?.maxReplicas ?? environmentIn(state, first.environment).settings.maxReplicas;
      for (let maxReplicas = first.settings.maxReplicas + 1; maxReplicas <= asked; maxReplicas++) {
        expect(fits(state, [{ ...first, settings: { ...first.settings, maxReplicas } }, then])).toBe(false);
      }
    }
  });
});
