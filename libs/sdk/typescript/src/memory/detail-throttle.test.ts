import { expect, onTestFinished, test, vi } from 'vitest';
import { NOTABLE_BYTES } from './collection-policy.js';
import { DetailThrottle } from './detail-throttle.js';

/** A throttle whose worker ended `endedRuns` runs in its first second, and none since. */
function afterRuns(endedRuns) {
  const clock = vi.spyOn(performance, 'now').mockReturnValue(0);
  onTestFinished(() => clock.mockRestore());
  const throttle = new DetailThrottle();
  let isCoarse = false;
  const isCoarseAt = (seconds) => {
    clock.mockReturnValue(seconds * 1000);
    return (isCoarse = throttle.shouldThrottle(endedRuns, !isCoarse));
  };
  return { throttle, isCoarseAt };
}

test('a worker that ends few runs is measured in detail', () => {
  expect([1, 2].map(afterRuns(30).isCoarseAt)).toEqual([false, false]);
});

test('after a burst of runs, measuring stays coarse for a minute', () => {
  expect([1, 30, 60, 62].map(afterRuns(31).isCoarseAt)).toEqual([true, true, true, false]);
});

test('in that minute, measuring is detailed for as long as memory rises', () => {
  const { throttle, isCoarseAt } = afterRuns(1000);
  expect([1, 10].map(isCoarseAt)).toEqual([true, true]);
  expect([throttle.isRise(NOTABLE_BYTES / 2), throttle.isRise(NOTABLE_BYTES)]).toEqual([false, true]);
  expect([11, 13].map(isCoarseAt)).toEqual([false, true]);
});
