import { deployAgent, startInstallation } from '../berthage';
import { startDbos } from '../dbos';
import { inTurns, row } from '../figures';
import { applyAgentRuns, applyRuns } from '../load';
import { startRestate } from '../restate';

const ROUND_MS = 2500;
const WARM_UP_MS = 6000;

/** Runs of 20 steps with results of 20 KB. Two are unsafe calls in Berthage. The peers have none, and make ordinary steps. */
export async function measureAgentRuns(onEnd) {
  const berthage = await deployAgent(await startInstallation(onEnd));
  const contenders = [berthage, await startRestate(onEnd), (await startDbos(onEnd)).direct];
  const under = (inFlight, durationMs) => (contender) => applyAgentRuns(contender, inFlight, durationMs);
  for (const contender of contenders) await applyAgentRuns(contender, 16, WARM_UP_MS);
  const [busy, restate, dbos] = await inTurns(contenders, under(16, 1.6 * ROUND_MS));
  const [alone, restateAlone, dbosAlone] = await inTurns(contenders, under(1, 0.6 * ROUND_MS));
  return [
    row("Runs like an agent's a second, 16 in flight, against Restate", busy.perSecond, restate.perSecond, {
      atLeast: 1,
    }),
    row('The same against DBOS', busy.perSecond, dbos.perSecond, { atLeast: 1 }),
    row('One such run alone in ms, p50, against Restate', alone.p50, restateAlone.p50),
    row('That p50 against DBOS', alone.p50, dbosAlone.p50),
  ];
}

/** The runs of the group `runs`. DBOS's queue comes last, since it goes on polling. */
export async function measureAgainstDbos(onEnd) {
  const berthage = await deployAgent(await startInstallation(onEnd));
  const { direct, queued } = await startDbos(onEnd);
  const under = (inFlight) => (contender) => applyRuns(contender, inFlight, ROUND_MS);
  for (const contender of [berthage, direct]) await applyRuns(contender, 64, WARM_UP_MS);
  const [busy, directBusy] = await inTurns([berthage, direct], under(64));
  const [alone, directAlone] = await inTurns([berthage, direct], under(1));
  const [[queuedBusy], [queuedAlone]] = [await inTurns([queued], under(64)), await inTurns([queued], under(1))];
  return [
    row('Runs a second, 64 in flight, against DBOS called directly', busy.perSecond, directBusy.perSecond),
    row("The same against DBOS's queue", busy.perSecond, queuedBusy.perSecond),
    row('Submit to result in ms, 1 in flight, p50, against DBOS called directly', alone.p50, directAlone.p50),
    row("That p50 against DBOS's queue", alone.p50, queuedAlone.p50),
  ];
}
