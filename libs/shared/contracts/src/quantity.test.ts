import { expect, test } from 'vitest';
import { cpuQuantity, formatQuantity, memoryQuantity, millisOf, parseQuantity } from './quantity';
import { parseTypedCpu, parseTypedMemory } from './typed-amounts';

test.each([
  ['1.5Gi', '1536Mi', 1_610_612_736_000n],
  ['2048Mi', '2Gi', 2_147_483_648_000n],
  ['1.1Gi', '1181116006400m', 1_181_116_006_400n],
  ['0.5Ki', '512', 512_000n],
  ['1000Ki', '1000Ki', 1_024_000_000n],
  ['0.25', '250m', 250n],
  ['+2000m', '2', 2000n],
  ['-.75Mi', '-768Ki', -786_432_000n],
  ['4.', '4', 4000n],
  ['25e5', '2500e3', 2_500_000_000n],
  ['7e0', '7', 7000n],
  ['2E', '2E', 2n * 10n ** 21n],
  ['2E3', '2e3', 2_000_000n],
  ['0.0000000007', '1n', 1n],
  ['9007199254740993', '9007199254740993', 9_007_199_254_740_993_000n],
  ['16Ei', '9223372036854775807', (2n ** 63n - 1n) * 1000n],
  ['-0Gi', '0', 0n],
])('%s is %s', (text, canonical, millis) => {
  const quantity = parseQuantity(text);
  expect([formatQuantity(quantity), millisOf(quantity)]).toEqual([canonical, millis]);
});

test.each(['', '.', 'Mi', '2 Gi', '2gi', '2GiB', '2K', '2ki', '1.2.3', '2e', '2e1.5', '0x10', '2Gi\n', '1e99999'])(
  '%j is not a quantity',
  (text) => expect(parseQuantity(text)).toBeUndefined(),
);

test('figures are printed in canonical form', () => {
  expect([1536, 2048, 0.5, 0].map(memoryQuantity)).toEqual(['1536Mi', '2Gi', '512Ki', '0']);
  expect([500, 2000].map(cpuQuantity)).toEqual(['500m', '2']);
});

test.each([
  ...['1536Mi', ' 1536 mi ', '1536MiB', '1536 mb', '1.5GB', '1.5\u00a0GiB', '1.5gi', '1610612736'].map((text) => [
    text,
    1536,
  ]),
  ['1G', 1e9 / 2 ** 20],
  ['1g', 1e9 / 2 ** 20],
  ['512M', 512e6 / 2 ** 20],
  ['3106640Ki', 3033.828125],
  ['1073741824000m', 1024],
])('a typed memory of %j is %d MiB', (text, mib) => expect(parseTypedMemory(text)).toBe(mib));

test.each([
  ['512m', /thousandths of a byte. Did you mean 512Mi\?/],
  ['16', /Did you mean 16GB\?/],
  ['128', /Did you mean 128Mi or 128GB\?/],
  ['512', /bytes. Did you mean 512Mi\?/],
  ['0', /cannot be zero/],
  ['0Gi', /cannot be zero/],
  ['-1Gi', /cannot be negative/],
  ['   ', /such as 512Mi/],
  ['1,5Gi', /decimal point/],
  ['2 gigs', /such as 512Mi/],
  ['9Ei', /more memory than any machine/],
])('a typed memory of %j is refused with a hint', (text, hint) => expect(() => parseTypedMemory(text)).toThrow(hint));

test('typed CPU is in thousandths, rounded up', () => {
  expect(['2', '0.5', '500m', '1.1 vCPU', '0.0001', '4 cores'].map((text) => parseTypedCpu(text))).toEqual([
    2000, 500, 500, 1100, 1, 4000,
  ]);
  for (const text of ['500M', '1Gi', '0', '-1', '']) expect(() => parseTypedCpu(text)).toThrow(/500m/);
});
