import { expect, test } from 'vitest';
import { describeCode } from './code-words';
import { describeDelivery } from './delivery-words';
import { sizeInEffect } from './size-in-effect';

test.each([
  ['pending', [], 'pending', ''],
  ['pending', [500, null, 500, 503], 'retrying', 'Failed 4 times.'],
  ['pending', [500, 204], 'pending', ''],
  ['pending', [500, 204, 500], 'retrying', 'Failed 1 time.'],
  ['failed', [500, 410], 'failed', 'Given up after the answer 410 Gone.'],
  ['failed', [500, null], 'failed', 'Given up after 2 failures.'],
  ['delivered', [500, 204], 'delivered', ''],
])('a delivery that is %s after the answers %j is shown as %s', (status, answers, state, note) => {
  const attempts = answers.map((responseStatus) => ({ responseStatus }));
  expect(describeDelivery({ status, attempts })).toEqual({ state, note });
});

test.each([
  [{ commit: 'c0ffee5e1d22', message: 'Mend it\n\nAt length.' }, 'c0ffee5e Mend it'],
  [{ ref: 'main' }, 'upload def456'],
  [null, 'upload def456'],
])('code from %j is called %s', (source, name) => {
  expect(describeCode({ source, artifactId: 'art_abc123def456' })).toBe(name);
});

test.each([
  ['nothing is deployed', [1, null, null], [1, undefined, undefined]],
  ['all agree', [1, 1, 1], [1, undefined, undefined]],
  ['the catalogue was edited', [3, 1, 1], [1, undefined, 3]],
  ['a resize is rolling out', [2, 2, 1], [1, 2, undefined]],
  ['both', [3, 2, 1], [1, 2, 3]],
  ['the first rollout is under way', [1, 1, null], [1, undefined, undefined]],
])('the size in effect when %s', (_, gibs, expected) => {
  const [size, deployedSize, activeSize] = gibs.map((gib) => gib && { cpuMillis: 1000, memoryMib: 1024 * gib });
  const found = sizeInEffect({ size, deployedSize, activeSize });
  expect([found.size, found.changingTo, found.setTo].map((one) => one && one.memoryMib / 1024)).toEqual(expected);
});
