import { expect, test } from 'vitest';
import { runChaos } from './chaos';

test(
  'no run, signal, child or tick is lost, stuck or repeated, and no limit is passed, through kills, freezes and restarts',
  { timeout: 900_000 },
  async () => {
    const outcome = await runChaos({ seed: 1, runs: 160, faults: 16, isShort: true });
    expect(outcome.violations).toEqual([]);
    expect([Object.keys(outcome.struck).length, outcome.lateCopies > 0, outcome.growths > 0]).toEqual([12, true, true]);
    expect(Math.min(outcome.sleeps, outcome.signals, outcome.children, outcome.ticks)).toBeGreaterThan(0);
  },
);
