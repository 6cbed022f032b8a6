import { cpSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { times } from '../../support/wait';
import { deployAgent, startInstallation } from '../berthage';
import { row } from '../figures';

const LIGHT_RUNS = 100;
const HOGS = 10;
const HOG = { mib: 400, ms: 1000 };
const MEDIUM = { mib: 60, ms: 1000 };

/** The agent that misuses memory, on `micro` with the default settings. */
async function deployOnMicro(site) {
  const folder = mkdtempSync(join(site.folder, 'agent-'));
  cpSync('test/support/memory/agent.js', join(folder, 'agent.js'));
  writeFileSync(join(folder, 'berthage.yaml'), 'command: node agent.js\n');
  writeFileSync(join(folder, 'package.json'), '{"type": "module"}');
  return (await deployAgent(site, { folder, size: 'micro', slots: 10 })).agent;
}

/** Submits the runs in their order, and resolves with them once all have ended. */
async function play(agent, bodies) {
  const ids = [];
  for (const body of bodies) ids.push((await agent.call('submitRun', { body })).id);
  const runs = [];
  for (const runId of ids) {
    let run;
    do run = await agent.call('getRun', { runId, query: { wait: 20 } });
    while (run.endedAt === null);
    runs.push(run);
  }
  return runs;
}

function countKills(runs) {
  const killed = runs.flatMap(({ attempts }) => attempts.filter(({ endReason }) => endReason.startsWith('oom')));
  return new Set(killed.map(({ workerId }) => workerId)).size;
}

function requireCompleted(runs) {
  const failed = runs.find(({ status }) => status !== 'completed');
  if (failed) throw new Error(`A run that fits is ${failed.status}: ${failed.error?.message}`);
}

/** One hog comes in the middle of each ten light runs. Without `hogWorkflow` there is none. */
async function playHogs(site, hogWorkflow) {
  const agent = await deployOnMicro(site);
  const light = { workflow: 'hold', input: { mib: 0, ms: 1000 } };
  const tenth = times(LIGHT_RUNS / HOGS, () => light);
  if (hogWorkflow) tenth.splice(tenth.length / 2, 0, { workflow: hogWorkflow, input: HOG });
  const bodies = times(HOGS, () => tenth).flat();
  const runs = await play(agent, bodies);
  await agent.call('deleteProject', { query: { force: true } });

  const lightRuns = runs.filter((_, at) => bodies[at] === light);
  requireCompleted(lightRuns);
  const endedAt = Math.max(...lightRuns.map((run) => Date.parse(run.endedAt)));
  return { seconds: (endedAt - Date.parse(runs[0].createdAt)) / 1000, killsPerHog: countKills(runs) / HOGS };
}

/** The kills in each of two bursts. */
async function playBursts(site) {
  const agent = await deployOnMicro(site);
  const burst = times(10, () => ({ workflow: 'hold', input: MEDIUM }));
  const [first, second] = [await play(agent, burst), await play(agent, burst)];
  await agent.call('deleteProject', { query: { force: true } });
  requireCompleted([...first, ...second]);
  if (countKills(first) === 0) throw new Error('The first burst fitted, so the second shows nothing.');
  return [countKills(first), countKills(second)];
}

async function measure(site, label, isJudged) {
  const atMost = (ratio) => (isJudged ? { atMost: ratio } : {});
  const [firstKills, secondKills] = await playBursts(site);
  const rows = [
    row(`${label}Kills in a second burst of ten medium runs, against the first`, secondKills, firstKills, atMost(0)),
  ];
  const calm = await playHogs(site);
  for (const [as, hogWorkflow] of Object.entries({ 'two workflows': 'heavy', 'one workflow': 'hold' })) {
    const { seconds, killsPerHog } = await playHogs(site, hogWorkflow);
    rows.push(
      row(`${label}Seconds for 100 light runs among 10 hogs, as ${as}, against none`, seconds, calm.seconds, atMost(2)),
      row(`${label}Kills for each hog, as ${as}`, killsPerHog, 4, atMost(1)),
    );
  }
  return rows;
}

/** With BERTHAGE_BENCH_BEFORE, that checkout is given the same loads. */
export async function measureAdmission(onEnd) {
  const rows = await measure(await startInstallation(onEnd), '', true);
  const before = process.env.BERTHAGE_BENCH_BEFORE;
  if (!before) return rows;
  const site = await startInstallation(onEnd, { bin: resolve(before, 'bin/berthage') });
  return [...rows, ...(await measure(site, 'Before: ', false))];
}
