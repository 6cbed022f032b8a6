import { expect, test } from 'vitest';
import { RecentPeaks } from './recent-peaks';

test('a peak counts until its moment has passed, and nothing is said of the time before the readings', () => {
  const peaks = new RecentPeaks(10);
  [300, 900, 200, 400, 400, 100].forEach((mib, at) => peaks.add(10 + at, mib));
  expect([9, 10, 11, 12, 14, 15, 16].map((at) => peaks.since(at))).toEqual([
    undefined,
    900,
    900,
    400,
    400,
    100,
    undefined,
  ]);
});
