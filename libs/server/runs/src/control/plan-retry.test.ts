import { describe, expect, it } from 'vitest';
import { planRetry } from './plan-retry';

/** Each step is [status, position, position of the last result seen before its call, policy]. */
function plan(journal, endedBy, repeatUnknown = false) {
  const steps = journal.map(([status, position, calledAfter, policy = null], index) => ({
    index,
    name: `step-${index}`,
    status,
    position,
    calledAfter,
    policy,
  }));
  const { keep, carry } = planRetry(steps, endedBy, repeatUnknown);
  return { keep: keep.map(({ index }) => index), carry: carry.map(({ index }) => index) };
}
const first = ['completed', 1, 0];

describe('planRetry', () => {
  it.each([
    ['failed', 2],
    ['interrupted', null],
    ['running', null],
  ])('keeps what finished, and runs again a step that ended the run as %s', (status, position) => {
    expect(plan([first, [status, position, 1]], 1)).toEqual({ keep: [0], carry: [] });
  });

  it('keeps everything of a run that failed outside any step', () => {
    expect(plan([first, ['completed', 2, 1]], null).keep).toEqual([0, 1]);
  });

  it('keeps a failure that the workflow caught', () => {
    expect(
      plan(
        [
          ['failed', 1, 0],
          ['failed', 2, 1],
        ],
        1,
      ).keep,
    ).toEqual([0]);
  });

  it.each([
    ['unknown_outcome', 2, 'unknown_outcome', 1],
    ['awaiting_check', null, 'unknown_outcome', 1],
    ['held', null, 'hold', null],
  ])('repeats a call left as %s only when told to', (status, position, policy, endedBy) => {
    const journal = [first, [status, position, 1, policy]];
    expect(plan(journal, endedBy).keep).toEqual([0, 1]);
    expect(plan(journal, endedBy, true).keep).toEqual([0]);
  });

  it('keeps an unknown outcome that later steps rest on, even when told to repeat', () => {
    const journal = [
      ['unknown_outcome', 1, 0, 'unknown_outcome'],
      ['completed', 2, 1],
      ['failed', 3, 2],
    ];
    expect(plan(journal, 2, true).keep).toEqual([0, 1]);
  });

  it('keeps a parallel call that finished after the failure but did not depend on it', () => {
    expect(
      plan(
        [
          ['failed', 1, 0],
          ['completed', 2, 0, 'hold'],
        ],
        0,
      ),
    ).toEqual({ keep: [1], carry: [] });
  });

  it('drops what the workflow did on seeing the failure, and carries the unsafe calls in it', () => {
    const cleanUp = [
      ['completed', 3, 2, 'idempotent_retry'],
      ['completed', 4, 3, 'unknown_outcome'],
      ['held', null, 4, 'hold'],
    ];
    expect(plan([first, ['failed', 2, 1], ...cleanUp], 1)).toEqual({ keep: [0], carry: [3, 4] });
    expect(plan([first, ['failed', 2, 1], ...cleanUp], 1, true).carry).toEqual([3]);
  });

  it('runs again the safe steps that failed beside the one that ended the run', () => {
    const fanOut = [
      ['failed', 1, 0],
      ['failed', 2, 0],
      ['failed', 3, 0, 'hold'],
      ['completed', 4, 0],
    ];
    expect(plan(fanOut, 0).keep).toEqual([2, 3]);
  });
});
