// npm run bench -- [--json]
import { startBerthage, startInstallation, startRestate } from './contenders';
import { applyLoad, quantile } from './load';
import { readManyPeaks } from './peaks';
import { besideNoisyTenant, huntHog } from './scenarios';

const ROUNDS = 3;
const ROUND_MS = 8000;
const IN_FLIGHT = 64;

/** The median of each figure over the rounds. The contenders take turns, so that drift in the machine hits both. */
async function compare(contenders, inFlight) {
  const rounds = contenders.map(() => []);
  for (let round = 0; round <= ROUNDS; round++) {
    console.error(`${inFlight} in flight: ${round === 0 ? 'warming up' : `round ${round} of ${ROUNDS}`}`);
    for (const [at, contender] of contenders.entries()) rounds[at].push(await applyLoad(contender, inFlight, ROUND_MS));
  }
  return (figure) =>
    rounds.map((results) =>
      quantile(
        results.slice(1).map((result) => result[figure]),
        0.5,
      ),
    );
}

function row(measure, [value, reference], { atLeast, atMost }) {
  const round = (number) => Number(number.toPrecision(3));
  const ratio = value / reference;
  return {
    measure,
    value: round(value),
    reference: round(reference),
    ratio: round(ratio),
    mustReach: atLeast ?? atMost,
    met: atLeast ? ratio >= atLeast : ratio <= atMost,
  };
}

const cleanUps = [];
const onEnd = (cleanUp) => cleanUps.unshift(cleanUp);
try {
  const readings = readManyPeaks();
  const site = await startInstallation(onEnd);
  const contenders = [await startBerthage(site, IN_FLIGHT), await startRestate(onEnd)];
  const [alone, loaded] = [await compare(contenders, 1), await compare(contenders, IN_FLIGHT)];
  const hunt = await huntHog(site);
  const quiet = await besideNoisyTenant(site, contenders[0], ROUND_MS);
  const rows = [
    row(`Runs of three journaled steps a second, ${IN_FLIGHT} in flight, one worker`, loaded('runsPerSecond'), {
      atLeast: 3,
    }),
    row('Submit to result in ms, 1 in flight, p50', alone('p50'), { atMost: 1 }),
    row('Submit to result in ms, 1 in flight, p99', alone('p99'), { atMost: 1 }),
    row('Seconds until a hog among nine light runs has failed', [hunt.failedAfterMs / 1000, 60], { atMost: 1 }),
    row('Seconds from then until a new run has completed', [hunt.nextRunMs / 1000, 2], { atMost: 1 }),
    row("A quiet tenant's p99 in ms beside a noisy one, against its idle p99", quiet.p99, { atMost: 3 }),
    row("A quiet tenant's resize in ms beside a noisy one, against its idle one", quiet.resizeMs, { atMost: 3 }),
    ...readings.flatMap(({ kind, few, many }) => [
      row(`MiB to read a million peaks (${kind})`, [many.mib, 300], { atMost: 1 }),
      row(`Milliseconds to read them, against 100,000 (${kind})`, [many.ms, few.ms], { atMost: 12 }),
    ]),
  ];
  if (process.argv.includes('--json')) console.log(JSON.stringify({ rows }));
  else console.table(rows);
} finally {
  for (const cleanUp of cleanUps) await cleanUp();
}
