import { expect, test } from 'vitest';
import { ScratchGuard } from './scratch-guard';

/** Plays a worker's readings against a limit of 100 MiB, and returns what the guard did at each. */
async function play(readings: number[], isLeaving: () => Promise<boolean>) {
  const acts = [];
  let usedMib;
  const guard = new ScratchGuard({
    limitMib: 100,
    everyMs: 0,
    measure: async () => {
      usedMib = readings.shift();
      if (usedMib === undefined) guard.close();
      return new Map([['wrk_1', usedMib]]);
    },
    interrupt: () => acts.push(`stop at ${usedMib}`),
  });
  await guard.watch(() => (acts.push(`ask at ${usedMib}`), isLeaving()));
  return acts;
}

test('a worker that is being replaced may write the limit once more, and no more', async () => {
  expect(await play([79, 80, 120, 220, 221], async () => true)).toEqual([
    ...[80, 120, 220, 221].map((mib) => `ask at ${mib}`),
    'stop at 221',
  ]);
});

test('a cache that nearly fills the disk is asked about only when more is added, and the limit holds', async () => {
  expect(await play([90, 90, 97, 101], async () => false)).toEqual(['ask at 90', 'ask at 101', 'stop at 101']);
});

test('the disk stays bounded while the controller cannot answer', async () => {
  expect(await play([110, 211], () => Promise.reject(new Error('away')))).toEqual([
    'ask at 110',
    'ask at 211',
    'stop at 211',
  ]);
});
