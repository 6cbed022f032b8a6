import { expect, it } from 'vitest';
import { detectLeak, isDueForReplacement } from './detect-leak';

const floors = (mibs, runsApart = 1) => mibs.map((memoryMib, at) => ({ endedRuns: at * runsApart, memoryMib }));

it.each([
  ['a steady leak', floors([50, 60, 70, 80, 90]), 10],
  ['a noisy one', floors([50, 63, 69, 82, 88, 101, 110]), 9.5],
  ['a slow one', floors([50, 58, 66, 74, 82], 400), 0.02],
  ['one after a late import', floors([50, 170, 180, 190, 200, 210, 220]), 10],
  [
    'one that begins late',
    [
      ...floors([50]),
      ...floors([50, 60, 70, 80, 90, 100, 110, 120]).map((one) => ({ ...one, endedRuns: one.endedRuns + 900 })),
    ],
    10,
  ],
  ['a large one, after two runs', floors([50, 110, 171]), 60],
])('finds %s', (_, seen, mibPerRun) => expect(detectLeak(seen)).toBe(mibPerRun));

it.each([
  ['no floors', []],
  ['a late import', floors([50, 50, 170, 171, 171, 172])],
  ['a late import that is the latest floor', floors([50, 51, 52, 170])],
  ['two imports', floors([50, 80, 180])],
  ['a cache that has filled', floors([50, 80, 110, 140, 150, 150, 151])],
  ['a runtime that warms up', floors([50, 66, 74, 78, 80], 500)],
  ['floors that go up and down', floors([50, 90, 55, 95, 52, 91, 60])],
  ['a rise while no run ends', floors([50, 90, 130, 170], 0)],
])('sees no leak in %s', (_, seen) => expect(detectLeak(seen)).toBeUndefined());

it('replaces a worker the sooner, the more each run leaks and the more are open', () => {
  const isDue = (mibPerRun, open) => isDueForReplacement({ floors: floors([130]), runs: Array(open) }, mibPerRun, 256);
  expect([isDue(5, 1), isDue(5, 9), isDue(40, 0)]).toEqual([false, true, true]);
});
