import { deployAgent, startInstallation } from '../berthage';
import { inTurns, row } from '../figures';
import { pgbenchOn } from '../floors';
import { applyRuns } from '../load';
import { startRestate } from '../restate';

const ROUND_MS = 5000;
const WARM_UP_MS = 20_000;

export async function measureRuns(onEnd) {
  const site = await startInstallation(onEnd);
  const [oneWorker, restate] = [await deployAgent(site), await startRestate(onEnd)];
  const pgbench = await pgbenchOn(site);
  const under = (inFlight) => (contender) =>
    contender === pgbench ? pgbench(inFlight, 2000) : applyRuns(contender, inFlight, ROUND_MS);

  const eightWorkers = await deployAgent(site, { workers: 8, slots: 8 });
  // V8 takes thousands of requests to compile a process's hot code, and Restate's SDK is JavaScript too.
  for (const contender of [oneWorker, eightWorkers, restate]) await applyRuns(contender, 64, WARM_UP_MS);
  const [one, eight, peer, floor] = await inTurns([oneWorker, eightWorkers, restate, pgbench], under(64));
  await eightWorkers.agent.call('deleteProject');
  const [alone, peerAlone, floorAlone] = await inTurns([oneWorker, restate, pgbench], under(1));
  return [
    row('Runs of three journaled steps a second, 64 in flight, one worker', one.perSecond, peer.perSecond, {
      atLeast: 3,
    }),
    row('The same over eight workers of 8 slots', eight.perSecond, peer.perSecond, { atLeast: 1.6 }),
    row('One worker, against pgbench with five commits', one.perSecond, floor.perSecond),
    row('Submit to result in ms, 1 in flight, p50', alone.p50, peerAlone.p50, { atMost: 1 }),
    row('Submit to result in ms, 1 in flight, p99', alone.p99, peerAlone.p99, { atMost: 1 }),
    row('That p50, against the mean of pgbench with five commits', alone.p50, floorAlone.mean),
  ];
}
