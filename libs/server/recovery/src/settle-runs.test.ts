import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { settleRuns } from './settle-runs';

const size = (name, label, memoryMib) => ({
  name,
  label,
  cpuMillis: 1000,
  memoryMib,
  memoryRequestMib: memoryMib,
  priceMicrosPerHour: null,
});
const MEDIUM = size('medium-1x', 'Medium 1x', 2048);
const SET_MEDIUM = 'berthage worker-size set medium-1x --env production';

const death = (verdict, more = {}) => ({
  exit: { verdict, evidence: 'it ended' },
  environment: 'production',
  size: size('small-2x', 'Small 2x', 1024),
  largerSize: MEDIUM,
  remedy: verdict === 'oom' ? { summary: 'Move it.', fixes: [{ command: SET_MEDIUM, description: '' }] } : undefined,
  mayEscalate: false,
  incidentId: 'inc_1',
  ...more,
});
const step = (policy, more = {}) => ({ index: 2, name: 'render', policy, hasCheck: false, ...more });
const run = (more = {}) => ({
  id: 'run_1',
  size: null,
  maxSharing: null,
  ownSharing: null,
  suspect: false,
  sentBack: false,
  maxOpenSteps: null,
  escalated: false,
  soloTools: [],
  oomKills: 0,
  otherDeaths: 0,
  deathsWithoutProgress: 0,
  hasEnded: false,
  isExperiment: false,
  incidentId: null,
  hasHeldCall: false,
  openSteps: [step(null)],
  ...more,
});
const alone = (circumstances, more = {}) => settleRuns(circumstances, [run(more)])[0];
const among = (count, more = {}) =>
  settleRuns(death('oom'), [run(more), ...Array(count - 1).fill(run({ id: 'run_2' }))])[0];

describe('a step that was cut off', () => {
  it.each([
    [null, false, 'interrupted', 'queued'],
    ['idempotent_retry', false, 'interrupted', 'queued'],
    ['unknown_outcome', false, 'unknown_outcome', 'queued'],
    ['hold', false, 'held', 'held'],
    ['unknown_outcome', true, 'awaiting_check', 'queued'],
    ['hold', true, 'awaiting_check', 'queued'],
  ])('under %s (with a check: %s) becomes %s, and its run is %s', (policy, hasCheck, fate, status) => {
    for (const verdict of ['planned', 'host_pressure', 'oom', 'crashed']) {
      const settled = alone(death(verdict), { openSteps: [step(policy, { hasCheck })] });
      expect(settled).toMatchObject({ status, steps: [{ index: 2, status: fate }] });
    }
  });

  it('leaves a run held that already waits for an answer', () => {
    expect(alone(death('planned'), { hasHeldCall: true }).status).toBe('held');
  });

  it('is settled even if its run was cancelled, which stays so and is not charged', () => {
    expect(alone(death('oom'), { hasEnded: true, oomKills: 2, openSteps: [step('unknown_outcome')] })).toMatchObject({
      status: 'unchanged',
      charged: false,
      steps: [{ status: 'unknown_outcome' }],
    });
  });

  it('carries the error that its run ends with if the workflow does not catch', () => {
    const open = { openSteps: [step('unknown_outcome')] };
    const errors = [
      alone(death('oom'), open),
      alone(death('crashed'), open),
      alone(death('planned'), open),
      among(2, open),
    ].map(({ steps }) => steps[0].cutOffError);
    expect(errors).toMatchObject(
      ['WORKER_OOM_KILLED', 'WORKER_TERMINATED', 'UNKNOWN_OUTCOME', 'UNKNOWN_OUTCOME'].map((code) => ({
        code,
        incidentId: 'inc_1',
        stepId: '2',
      })),
    );
    expect(errors[0].fixes.map(({ command }) => command)).toEqual([
      SET_MEDIUM,
      'berthage runs retry run_1 --repeat-unknown',
    ]);
  });
});

describe('a run that died alone', () => {
  it.each([
    ['oom', 'oomKills', 3, 'WORKER_OOM_KILLED'],
    ['oom_suspected', 'oomKills', 3, 'WORKER_OOM_KILLED'],
    ['crashed', 'otherDeaths', 5, 'WORKER_TERMINATED'],
    ['lost', 'otherDeaths', 5, 'WORKER_TERMINATED'],
    ['host_pressure', 'deathsWithoutProgress', 10, 'HOST_MEMORY_LOW'],
  ])('counts %s in %s alone, and fails at %i with %s', (verdict, budget, limit, code) => {
    const nearlySpent = { oomKills: 2, otherDeaths: 4, deathsWithoutProgress: 9 };
    expect(alone(death(verdict), { ...nearlySpent, [budget]: limit - 2 })).toMatchObject({
      ...nearlySpent,
      status: 'queued',
      error: null,
    });
    expect(alone(death(verdict), nearlySpent)).toMatchObject({
      [budget]: limit,
      status: 'failed',
      error: { code, incidentId: 'inc_1' },
    });
  });

  it('is retried alone', () => {
    expect(alone(death('crashed'))).toMatchObject({ maxSharing: 1, suspect: true, charged: true });
  });

  it('is told the size, the step and the command for the next size', () => {
    expect(alone(death('oom'), { oomKills: 2 }).error.message).toMatch(
      new RegExp(`3 times in render, on Small 2x .*${SET_MEDIUM}$`),
    );
  });

  it('is told when no size is larger', () => {
    const { error } = alone(
      death('oom', { largerSize: undefined, remedy: { summary: 'No size is larger.', fixes: [] } }),
      { oomKills: 2 },
    );
    expect(error).toMatchObject({ fixes: [], message: expect.stringContaining('No size is larger') });
  });

  it('moves one size up for free where escalation allows it', () => {
    expect(alone(death('oom', { mayEscalate: true }), { oomKills: 2 })).toMatchObject({
      status: 'queued',
      size: MEDIUM,
      escalated: true,
      maxSharing: 1,
      oomKills: 2,
      charged: false,
    });
  });

  it('does not escalate for a crash, nor in an experiment', () => {
    const stays = { size: null, escalated: false, charged: true };
    expect(alone(death('crashed', { mayEscalate: true }))).toMatchObject(stays);
    expect(alone(death('oom', { mayEscalate: true }), { isExperiment: true })).toMatchObject(stays);
  });
});

describe('a run that shared the worker', () => {
  it('is a suspect, and never gets more neighbours than it had', () => {
    expect(among(20)).toMatchObject({ suspect: true, maxSharing: 10 });
    expect(among(20, { maxSharing: 3 })).toMatchObject({ suspect: true, maxSharing: 3 });
  });

  it('is a suspect when no step of its is on record', () => {
    expect(among(2, { openSteps: [] })).toMatchObject({ suspect: true, maxSharing: 1 });
  });

  it('is cleared once all that was open is settled, but calls that tool again only alone', () => {
    expect(among(2, { ownSharing: 4, maxSharing: 2, openSteps: [step('unknown_outcome')] })).toMatchObject({
      suspect: false,
      maxSharing: 4,
      soloTools: ['render'],
    });
    expect(among(2, { openSteps: [step('unknown_outcome'), step(null, { index: 3, name: 'think' })] })).toMatchObject({
      suspect: true,
      soloTools: ['render'],
    });
  });
});

it('charges nobody for a planned stop, host pressure or a shared death, and lets no unsafe call run again', () => {
  const anyRun = fc
    .record({
      oomKills: fc.nat(2),
      otherDeaths: fc.nat(4),
      hasEnded: fc.boolean(),
      openSteps: fc.array(
        fc.record({
          policy: fc.constantFrom(null, 'idempotent_retry', 'unknown_outcome', 'hold'),
          hasCheck: fc.boolean(),
        }),
        { maxLength: 3 },
      ),
    })
    .map(({ openSteps, ...rest }) =>
      run({ ...rest, openSteps: openSteps.map(({ policy, hasCheck }, index) => step(policy, { index, hasCheck })) }),
    );
  const anyVerdict = fc.constantFrom('oom', 'oom_suspected', 'host_pressure', 'planned', 'crashed', 'lost');

  fc.assert(
    fc.property(
      anyVerdict,
      fc.boolean(),
      fc.array(anyRun, { minLength: 1, maxLength: 4 }),
      (verdict, mayEscalate, runs) => {
        const isInnocent = runs.length > 1 || verdict === 'planned' || verdict === 'host_pressure';
        settleRuns(death(verdict, { mayEscalate }), runs).forEach((settled, at) => {
          const { oomKills, otherDeaths, openSteps } = runs[at];
          if (isInnocent)
            expect(settled).toMatchObject({ oomKills, otherDeaths, charged: false, error: null, size: null });
          const repeated = settled.steps
            .filter(({ status }) => status === 'interrupted')
            .map(({ index }) => openSteps[index].policy);
          expect(repeated.filter((policy) => policy === 'unknown_outcome' || policy === 'hold')).toEqual([]);
        });
      },
    ),
    { seed: 1, numRuns: 1000 },
  );
});

describe('a kill whose cause is known', () => {
  const because = (cause, hogs = [], more = {}, autopsy = null) =>
    death('oom', {
      diagnosis: { cause, hogs, autopsy, hadLeftovers: cause === 'leak', ownMemoryMib: { run_1: 900 } },
      ...more,
    });
  const ten = (more) => Array.from({ length: 10 }, (_, at) => run({ id: `run_${at + 1}`, ...more }));

  it.each(['one_run', 'child_process'])(
    '%s: the hog goes alone, uncharged, and its neighbours straight back',
    (cause) => {
      const [hog, neighbour] = settleRuns(because(cause, ['run_1'], { mayEscalate: true }), ten());
      expect(hog).toMatchObject({ maxSharing: 1, charged: false, escalated: false, ownMemoryMib: 900 });
      expect(neighbour).toMatchObject({ maxSharing: null, sentBack: true, suspect: true, ownMemoryMib: null });
    },
  );

  it.each([['one_run', ['run_1']], ['crowding'], ['leak']])(
    '%s: runs that went back before are halved',
    (cause, hogs) => {
      expect(settleRuns(because(cause, hogs), ten())[1].maxSharing).toBeNull();
      expect(settleRuns(because(cause, hogs), ten({ sentBack: true }))[1].maxSharing).toBe(5);
    },
  );

  it('unknown: the group is halved', () => {
    expect(settleRuns(because('unknown'), ten())[1]).toMatchObject({ maxSharing: 5, sentBack: false });
  });

  it.each([{}, { size: null }])('wide_run: the open steps are halved down to one, for free (%o)', (more) => {
    const wide = because('wide_run', ['run_1'], more, { runs: [{ runId: 'run_1', openSteps: 20 }] });
    const narrowed = [null, 10, 5, 2].map((maxOpenSteps) => alone(wide, { maxOpenSteps }));
    expect(narrowed).toMatchObject(
      [10, 5, 2, 1].map((maxOpenSteps) => ({ maxOpenSteps, oomKills: 0, status: 'queued' })),
    );
  });

  it('leak: a lone run is not charged, and the second time gets a fresh worker', () => {
    expect(alone(because('leak'), { oomKills: 2 })).toMatchObject({
      status: 'queued',
      charged: false,
      maxSharing: null,
    });
    expect(alone(because('leak'), { sentBack: true })).toMatchObject({ charged: false, maxSharing: 1 });
  });

  it('an absurd request is not escalated, and its error advises no size', () => {
    const more = {
      mayEscalate: true,
      summary: 'It asked for 182 TiB.',
      remedy: { summary: 'A larger size will not help.', fixes: [] },
    };
    const absurd = because('one_run', ['run_1'], more, { refusedRequest: { fitsNoSize: true } });
    expect(alone(absurd, { oomKills: 2 }).error).toMatchObject({
      message: expect.stringMatching(/It asked for 182 TiB\. A larger size will not help\.$/),
      fixes: [],
    });
  });
});
