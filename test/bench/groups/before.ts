import { resolve } from 'node:path';
import { busyMs, deployAgent, startInstallation, workingSetMib } from '../berthage';
import { inTurns, row } from '../figures';
import { applyRuns } from '../load';

const ROUND_MS = 3000;
const WARM_UP_MS = 15_000;
const ROUNDS = 10;

/** Compares this checkout with the built one in BERTHAGE_BENCH_BEFORE. Each has its own servers, CLI and SDK. */
export async function measureAgainstBefore(onEnd) {
  const folder = process.env.BERTHAGE_BENCH_BEFORE;
  if (!folder) return [];
  const [single, eight, idleMib] = [[], [], []];
  for (const bin of [resolve('bin/berthage'), resolve(folder, 'bin/berthage')]) {
    const site = await startInstallation(onEnd, { bin });
    single.push(await deployAgent(site));
    eight.push(await deployAgent(site, { workers: 8, slots: 8 }));
  }
  for (const contender of eight) await applyRuns(contender, 64, WARM_UP_MS);
  // V8 gives memory back some seconds after a start, and by now both have had that time.
  for (const { agent } of single) idleMib.push(workingSetMib((await agent.settlesAt(1))[0].pid));
  for (const contender of single) await applyRuns(contender, 64, WARM_UP_MS);

  const under = (inFlight) => async (contender) => {
    const [busyBefore, start] = [busyMs(), performance.now()];
    const figures = await applyRuns(contender, inFlight, ROUND_MS);
    const runs = (figures.perSecond * (performance.now() - start)) / 1000;
    return { ...figures, cpuMs: (busyMs() - busyBefore) / runs };
  };
  const [spread, spreadBefore] = await inTurns(eight, under(64), ROUNDS);
  for (const { agent } of eight) await agent.call('deleteProject');
  const [busy, busyBefore] = await inTurns(single, under(64), ROUNDS);
  const [alone, aloneBefore] = await inTurns(single, under(1), ROUNDS);
  return [
    row('Runs a second, 64 in flight, one worker', busy.perSecond, busyBefore.perSecond),
    row("The whole machine's CPU time for each of those runs, in ms", busy.cpuMs, busyBefore.cpuMs),
    row('Runs a second over eight workers of 8 slots', spread.perSecond, spreadBefore.perSecond),
    row('Submit to result in ms, 1 in flight, p50', alone.p50, aloneBefore.p50),
    row('Submit to result in ms, 1 in flight, p99', alone.p99, aloneBefore.p99),
    row('An idle worker in MiB', ...idleMib),
  ];
}
