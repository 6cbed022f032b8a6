import { expect, test } from 'vitest';
import { weighKill } from './weigh-kill';

const report = (memoryMib, secondBeforeMib = memoryMib) => ({
  report: { memoryMib, timeline: [{ agoMs: 1000, memoryMib: secondBeforeMib, runsMib: [] }] },
});

test.each([
  ['own_limit', 'a steady worker with half of 4 GiB to spare', report(2048), 'shared_limit'],
  ['own_limit', 'one that never had enough to report', {}, 'shared_limit'],
  ['own_limit', 'one whose run died like this before', { isRepeated: true }, 'own_limit'],
  ['own_limit', 'one that was rising', report(2048, 1500), 'own_limit'],
  ['own_limit', 'one that was nearly full', report(3500), 'own_limit'],
  ['own_limit', 'a small one, which one allocation fills', { limitMib: 1024 }, 'own_limit'],
  ['own_limit', 'one whose SDK sends no figures', { isMeasured: false }, 'own_limit'],
  ['own_limit', 'one that had not been heard', { silentForMs: 60_000 }, 'own_limit'],
  ['unknown', 'a full worker', report(3900), 'own_limit'],
  ['unknown', 'one with room', report(2048), 'unknown'],
  ['none', 'a full one that Berthage killed', report(3900), 'none'],
] as const)('the engine says %s of %s', (kernelKill, _, figures, weighed) => {
  const usual = { limitMib: 4096, isMeasured: true, silentForMs: 2000, report: null, isRepeated: false };
  expect(weighKill({ kernelKill, exitCode: 137 }, { ...usual, ...figures })).toBe(weighed);
});

test('a full worker that is killed at the end of an eviction was not out of memory', () => {
  const evicted = { kernelKill: 'unknown', exitCode: 137, interruption: { verdict: 'host_pressure' } };
  expect(weighKill(evicted, { limitMib: 4096, isMeasured: true, silentForMs: 0, ...report(3900) })).toBe('unknown');
});
