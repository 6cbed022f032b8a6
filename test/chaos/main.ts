// npm run test:chaos -- [--seed N] [--runs N] [--faults N]
import { parseArgs } from 'node:util';
import { runChaos } from './chaos';

const whole = (fallback) => ({ type: 'string', default: String(fallback) });
const { values } = parseArgs({
  options: { seed: whole(Date.now() % 1_000_000), runs: whole(5000), faults: whole(200) },
});
console.error(`Seed ${values.seed}`);

const { violations, ...figures } = await runChaos({
  seed: Number(values.seed),
  runs: Number(values.runs),
  faults: Number(values.faults),
  report: console.error,
});
console.log(
  JSON.stringify({ ...figures, violations: violations.length, firstViolations: violations.slice(0, 20) }, null, 2),
);
process.exitCode = violations.length === 0 ? 0 : 1;
