import { expect, test } from 'vitest';
import { threadPoolVariables } from './thread-pools';

test.each([
  [250, '2'],
  [2500, '3'],
  [16_000, '16'],
])('%i millicores give pools of %s', (cpuMillis, threads) => {
  expect(new Set(Object.values(threadPoolVariables({ cpuMillis } as never)))).toEqual(new Set([threads]));
});
