import { tmpdir } from 'node:os';
import { expect, test } from 'vitest';
import { adviceOn, peaks } from '../../libs/server/insights/src/advice/advise.fixture';
import { cleanEnv, runCli } from '../support/cli';
import { heavyTailedPeaks, sharesLeftAbove } from '../support/heavy-tail';
import { times } from '../support/wait';

const neededFor = (first) => adviceOn({ on: 'medium-2x', peaks: first.map((mib) => peaks(1, mib)) }).neededMemoryMib;

test('advice from 1,000 heavy-tailed runs leaves under 1% of the next 1,000 above the ceiling', () => {
  const loads = times(100, (seed) => sharesLeftAbove(heavyTailedPeaks(seed, 2000), neededFor));
  const percent = (rule) => {
    const shares = loads.map((load) => 100 * load[rule]);
    return [shares.reduce((sum, share) => sum + share) / shares.length, Math.max(...shares)].map((figure) =>
      figure.toFixed(2),
    );
  };
  expect(loads.filter(({ advice }) => advice >= 0.01)).toEqual([]);
  // The mean and the worst, as docs/reference/advice.md gives them.
  expect({ advice: percent('advice'), p90: percent('p90'), mean: percent('mean') }).toEqual({
    advice: ['0.07', '0.70'],
    p90: ['5.58', '8.50'],
    mean: ['22.29', '27.80'],
  });
});

test('the calculator arrives at the same ceiling', async () => {
  const first = heavyTailedPeaks(1, 1000);
  const { stdout } = await runCli('capacity peaks - --unit Mi --json', {
    env: cleanEnv(tmpdir()),
    input: first.join('\n'),
  });
  expect(JSON.parse(stdout).neededMemoryMib).toBe(neededFor(first));
});
