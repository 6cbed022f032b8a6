import { execFile } from 'node:child_process';
import { cpSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { Agent } from '../../support/agent';
import { cleanEnv, spawnCli } from '../../support/cli';
import { times } from '../../support/wait';
import { startInstallation } from '../berthage';
import { median, row } from '../figures';

const STORIES = Number(process.env.BERTHAGE_BENCH_STORIES ?? 20);
const SPIKES = Math.min(10, Math.ceil(STORIES / 2));
/** Without growth every story ends alike, so a few show it. */
const STORIES_BEFORE = 2;

const killsOf = ({ attempts }) => attempts.filter(({ endReason }) => endReason.startsWith('oom')).length;

/** On a virtual machine, memory that has lain unused is many times slower to touch, which would make growing too easy. */
const warmMemory = () => promisify(execFile)(process.execPath, ['-e', 'Buffer.alloc(2300 * 2 ** 20, 1)']);

/** Gives a function that does one run on a worker that has never grown. The CLI brings the server's own SDK along. */
async function deployWithCeiling(site, folder, size) {
  const agent = await Agent.create(site, undefined, { size, maxReplicas: 1, drainGraceMs: 0 });
  await agent.call('setEscalation', { body: { maxSize: 'medium-2x' } });
  const deployed = await spawnCli(['deploy', folder, '--project', agent.project, '--env', agent.environment], {
    bin: site.controller.bin,
    env: cleanEnv(site.folder, { BERTHAGE_URL: site.url, BERTHAGE_TOKEN: site.token }),
  });
  if (deployed.code !== 0) throw new Error(deployed.stdout + deployed.stderr);

  return async (workflow, input) => {
    await agent.settlesAt(1);
    await warmMemory();
    const run = await agent.ended((await agent.call('submitRun', { body: { workflow, input } })).id);
    if (run.status !== 'completed') throw new Error(`A run is ${run.status}: ${run.error?.message}`);
    const ends = run.attempts.map(({ endReason, size }) => `${endReason} on ${size.name}`);
    console.error(`  ${workflow}: ${ends.join(', ')}: ${JSON.stringify(run.output).slice(0, 60)}`);
    await agent.call('stopEnvironment');
    await agent.settlesAt(0);
    // What one run has taught must not spare the next.
    await site.sql('DELETE FROM workflow_placements');
    await agent.call('resetMemoryNeeds').catch(() => undefined);
    await agent.call('startEnvironment');
    return { kills: killsOf(run), output: run.output };
  };
}

async function repeat(count, play) {
  const outcomes = [];
  while (outcomes.length < count) outcomes.push(await play());
  return outcomes;
}

/** Keeps the server's event loop from ever being idle. Gives a function that ends it. */
function keepBusy(site) {
  let isOver = false;
  const clients = times(16, async () => {
    while (!isOver) await site.call('listSizes');
  });
  return () => {
    isOver = true;
    return Promise.all(clients);
  };
}

const spared = (measure, outcomes, atLeast) =>
  row(measure, outcomes.filter(({ kills }) => kills === 0).length, outcomes.length, { atLeast });

/** A spike at no less than the fastest rate of real agents. */
export async function measureSpike(onEnd) {
  const spike = await deployWithCeiling(await startInstallation(onEnd), resolve('test/bench/spike'), 'small-1x');
  const spikes = await repeat(SPIKES, () => spike('spike', { mib: 2048 }));
  const rate = (name) => median(spikes.map(({ output }) => output[name]));
  return [
    spared('A spike to 2 GB on small-1x: runs with no kill', spikes, 0.9),
    row('The MiB a second at which they allocated', rate('running'), 1600, { atLeast: 1 }),
    row('The same with the time in which they were paused', rate('whole'), 1600),
  ];
}

/** Growing in place, with real allocations: the README's story at full speed, buffers, and a child process. */
export async function measureGrowth(onEnd) {
  const site = await startInstallation(onEnd);
  const example = resolve('examples/incident-agent');
  const folder = mkdtempSync(join(site.folder, 'agent-'));
  cpSync('test/support/memory/agent.js', join(folder, 'worker.js'));
  writeFileSync(join(folder, 'berthage.yaml'), 'command: node worker.js\n');
  writeFileSync(join(folder, 'package.json'), '{"type": "module"}');

  const story = await deployWithCeiling(site, example, 'small-2x');
  const tell = () => story('triage', { service: 'checkout' });
  const misuse = await deployWithCeiling(site, folder, 'small-1x');
  const stories = await repeat(STORIES, tell);
  const buffers = await repeat(SPIKES, () => misuse('hold', { mib: 2048 }));
  const children = await repeat(SPIKES, () => misuse('child', { mib: 2048 }));
  const endLoad = keepBusy(site);
  const busyStories = await repeat(SPIKES, tell).finally(endLoad);

  const rows = [
    spared("The README's story with a ceiling: runs with no kill", stories, 0.95),
    spared('2 GB of buffers, filled as fast as Node can: runs with no kill', buffers, 0.9),
    spared('A child process that fills 2 GB in one call: runs with no kill', children, 0.9),
    spared('The story while the server is busy: runs with no kill', busyStories, 0.9),
  ];

  const before = process.env.BERTHAGE_BENCH_BEFORE;
  if (!before) return rows;
  const oldSite = await startInstallation(onEnd, { bin: resolve(before, 'bin/berthage') });
  const oldStory = await deployWithCeiling(oldSite, resolve(before, 'examples/incident-agent'), 'small-2x');
  const oldStories = await repeat(STORIES_BEFORE, () => oldStory('triage', { service: 'checkout' }));
  const mean = (outcomes) => outcomes.reduce((total, { kills }) => total + kills, 0) / outcomes.length;
  return [...rows, row('Kills in one story, against 0.1.0', mean(stories), mean(oldStories))];
}
