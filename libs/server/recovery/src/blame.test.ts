import { describe, expect, it } from 'vitest';
import { blame } from './blame';

function groupsUntilAlone(runs: number): number[] {
  const verdict = blame('oom', runs);
  return verdict.kind === 'suspects' ? [runs, ...groupsUntilAlone(verdict.nextSharing)] : [runs];
}

describe('blame', () => {
  it.each(['oom', 'oom_suspected', 'crashed', 'lost'] as const)(
    'names a culprit for %s only if it was alone',
    (verdict) => {
      expect([0, 1, 2].map((runs) => blame(verdict, runs).kind)).toEqual(['nobody', 'culprit', 'suspects']);
    },
  );

  it.each(['planned', 'host_pressure'] as const)('blames nobody for %s', (verdict) => {
    expect([1, 50].map((runs) => blame(verdict, runs).kind)).toEqual(['nobody', 'nobody']);
  });

  it('halves many suspects, and runs a few alone', () => {
    expect(groupsUntilAlone(100)).toEqual([100, 50, 25, 13, 7, 4, 1]);
  });

  it('never takes more kills than halving would', () => {
    for (let runs = 1; runs <= 1000; runs++) {
      expect(groupsUntilAlone(runs).length).toBeLessThanOrEqual(Math.ceil(Math.log2(runs)) + 1);
    }
  });
});
