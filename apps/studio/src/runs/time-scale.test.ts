import fc from 'fast-check';
import { expect, test } from 'vitest';
import { foldIdleTime, placeOf, ticksOf } from './time-scale';

const DAY = 86_400_000;

test('a wait of three days leaves most of the axis to the two seconds of work around it', () => {
  const work = [
    { from: 0, to: 1000 },
    { from: 3 * DAY, to: 3 * DAY + 1000 },
  ];
  const axis = foldIdleTime({ from: 0, to: 3 * DAY + 1000 }, work);
  expect([0, 1000, 3 * DAY, 4 * DAY].map((time) => placeOf(axis, time))).toEqual([0, 1000, 1300, 2300]);
  expect(ticksOf(axis, { from: 0, to: 2300 }, 0, 5).map(({ label }) => label)).toEqual([
    '0',
    '500 ms',
    '1 s',
    '3 d 0.5 s',
    '3 d 1 s',
  ]);
});

test('later is never further left, and the stretches cover all the time', () => {
  const time = fc.oneof(fc.nat(5000), fc.nat(DAY));
  const range = fc.tuple(time, fc.nat(3000)).map(([from, ms]) => ({ from, to: from + ms }));
  const holds = fc.property(fc.array(range), time, time, (busy, a, b) => {
    const axis = foldIdleTime({ from: 100, to: DAY / 2 }, busy);
    expect(axis.reduce((sum, { time }) => sum + time.to - time.from, 0)).toBe(DAY / 2 - 100);
    expect(placeOf(axis, Math.min(a, b))).toBeLessThanOrEqual(placeOf(axis, Math.max(a, b)));
  });
  fc.assert(holds, { seed: 1 });
});
