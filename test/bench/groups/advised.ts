import { setTimeout as pause } from 'node:timers/promises';
import { Agent } from '../../support/agent';
import { Random } from '../../support/random';
import { startInstallation } from '../berthage';
import { row } from '../figures';

/** Under 0.1% can only be shown on more than 1,000 runs. */
const MEASURED_RUNS = Number(process.env.BERTHAGE_BENCH_RUNS ?? 1100);
const FIRST_RUNS = 110;
/** Touching a run's pages takes a third of a second of CPU, and two cores must have time left for the rest. */
const RUNS_A_SECOND = 2;

// The load follows 158 traces of coding agents (eunomia-bpf/agentcgroup, commit 5af9e7b8). They hold 208 MiB on average,
// and their memory rises by up to 1,630 MiB a second. These are the quantiles of their peaks, of which 5% pass 512 MiB.
const PEAK_QUANTILES = [
  [0, 170],
  [0.5, 271],
  [0.94, 500],
  [0.95, 650],
  [1, 1980],
];
// A trace lasts minutes and a run here lasts 4 s, so the waits before a worker shrinks or is stopped are cut short too.
const COMPRESSED_TIME = { BERTHAGE_SHRINK_AFTER_MS: '2000', BERTHAGE_SCALE_DOWN_AFTER_MS: '4000' };

/** A run holds its usual memory, spikes once, and returns the MiB-seconds that it held. Its garbage does not count. */
const WORKER = `
import { setTimeout as pause } from 'node:timers/promises';
import { serve, workflow } from '@berthage/sdk';

async function play({ usualMib, peakMib, beforeMs, spikeMs, afterMs }) {
  const held = [];
  let [mibMs, since] = [0, performance.now()];
  const count = () => {
    const now = performance.now();
    [mibMs, since] = [mibMs + held.length * (now - since), now];
  };
  for (const [mib, ms] of [[usualMib, beforeMs], [peakMib, spikeMs], [usualMib, afterMs]]) {
    held.splice(mib);
    while (held.length < mib) {
      for (let more = 0; more < 8 && held.length < mib; more++) held.push(Buffer.alloc(2 ** 20, 1));
      await pause(1);
      count();
    }
    await pause(ms);
    count();
  }
  return mibMs / 1000;
}
await serve({ workflows: [workflow('trace', (input, ctx) => ctx.step('trace', () => play(input)))] });
`;

function traceOf(random) {
  const share = random.fraction();
  const at = PEAK_QUANTILES.findIndex(([upTo]) => upTo > share);
  const [[from, low], [to, high]] = PEAK_QUANTILES.slice(at - 1);
  const peakMib = Math.round(low * (high / low) ** ((share - from) / (to - from)));
  const beforeMs = random.between(100, 3400);
  return {
    usualMib: Math.min(peakMib, random.between(170, 235)),
    peakMib,
    beforeMs,
    spikeMs: 100,
    afterMs: 3500 - beforeMs,
  };
}

/** Runs arrive at random moments, whether or not earlier ones have ended. */
async function playPeriod(agent, seed, count) {
  const random = new Random(seed);
  const reservedMibSeconds = async () => (await agent.call('getUsage')).workers.memoryGibHours * 1024 * 3600;
  const before = await reservedMibSeconds();
  const ending = [];
  for (
    let dueAt = Date.now();
    ending.length < count;
    dueAt -= (1000 * Math.log(1 - random.fraction())) / RUNS_A_SECOND
  ) {
    await pause(Math.max(0, dueAt - Date.now()));
    ending.push(agent.run(undefined, { workflow: 'trace', input: traceOf(random), timeoutMs: 60_000 }));
  }
  const runs = await Promise.all(ending);
  const reserved = (await reservedMibSeconds()) - before;
  const completed = runs.filter(({ status }) => status === 'completed');
  const percentOfRuns = (some) => (100 * some) / count;
  return {
    usedPercent: (100 * completed.reduce((sum, { output }) => sum + output, 0)) / reserved,
    failedPercent: percentOfRuns(count - completed.length),
    killedPercent: percentOfRuns(
      runs.filter(({ attempts }) => attempts.some(({ endReason }) => endReason === 'oom')).length,
    ),
    waitMs:
      runs.reduce(
        (sum, run) => sum + Date.parse(run.attempts[0]?.startedAt ?? run.endedAt) - Date.parse(run.createdAt),
        0,
      ) / count,
  };
}

/** Takes the advice from a first period on the one size that holds every run, applies it, and measures a fresh period. */
export async function measureAdvisedSetup(onEnd) {
  const site = await startInstallation(onEnd, { env: COMPRESSED_TIME });
  const agent = await Agent.create(site, { url: '' }, { size: 'medium-2x', maxReplicas: 3 });
  await agent.deploy({ 'worker.js': WORKER });
  const first = await playPeriod(agent, 1, FIRST_RUNS);

  console.error(`  ${(await agent.call('getAdvice')).headline}`);
  const { changes } = await agent.call('applyAdvice');
  if (changes[0].deploymentId) await agent.rollout(changes[0].deploymentId);
  const second = await playPeriod(agent, 2, MEASURED_RUNS);
  return [
    row('Percent of reserved memory-hours that runs held, as advised', second.usedPercent, 30, { atLeast: 1 }),
    row('The same, against one large size', second.usedPercent, first.usedPercent),
    row(`Percent of ${MEASURED_RUNS} runs that failed, as advised`, second.failedPercent, 0.1, { atMost: 0.999 }),
    row('Percent of them that a kill interrupted, against those 0.1', second.killedPercent, 0.1),
    row('Mean milliseconds in the queue, against one large size', second.waitMs, first.waitMs),
  ];
}
