import { expect, test } from 'vitest';
import { runChaos } from './chaos';

test('no run is lost, stuck or repeated through every kind of fault', { timeout: 900_000 }, async () => {
  const outcome = await runChaos({ seed: 1, runs: 200, faults: 16 });
  expect(outcome.violations).toEqual([]);
  expect([Object.keys(outcome.struck).length, outcome.lateCopies > 0, outcome.growths > 0]).toEqual([11, true, true]);
});
