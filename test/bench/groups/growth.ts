import { cpSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Client } from '@berthage/client';
import { Agent } from '../../support/agent';
import { cleanEnv, spawnCli } from '../../support/cli';
import { times } from '../../support/wait';
import { startInstallation } from '../berthage';
import { row } from '../figures';

const STORIES = Number(process.env.BERTHAGE_BENCH_STORIES ?? 20);
const SPIKES = 10;
/** Without growth every story ends alike, so a few show it. */
const STORIES_BEFORE = 2;

const killsOf = ({ attempts }) => attempts.filter(({ endReason }) => endReason.startsWith('oom')).length;

/** Gives a function that does one run on a worker that has never grown. The CLI brings the server's own SDK along. */
async function deployWithCeiling(site, folder, size) {
  const agent = await Agent.create(site, undefined, { size, maxReplicas: 1 });
  await agent.call('setEscalation', { body: { maxSize: 'medium-2x' } });
  const deployed = await spawnCli(['deploy', folder, '--project', agent.project, '--env', agent.environment], {
    bin: site.controller.bin,
    env: cleanEnv(site.folder, { BERTHAGE_URL: site.url, BERTHAGE_TOKEN: site.token }),
  });
  if (deployed.code !== 0) throw new Error(deployed.stdout + deployed.stderr);

  return async (workflow, input) => {
    await agent.settlesAt(1);
    const run = await agent.ended((await agent.call('submitRun', { body: { workflow, input } })).id);
    if (run.status !== 'completed') throw new Error(`A run is ${run.status}: ${run.error?.message}`);
    await agent.call('stopEnvironment');
    await agent.settlesAt(0);
    // What one run has taught must not spare the next.
    await site.sql('DELETE FROM workflow_placements');
    await agent.call('resetMemoryNeeds').catch(() => undefined);
    await agent.call('startEnvironment');
    return killsOf(run);
  };
}

async function killsIn(count, play) {
  const kills = [];
  while (kills.length < count) kills.push(await play());
  return kills;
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

/** Growing in place, with real allocations: the README's story at full speed, and a spike at the fastest rate of real agents. */
export async function measureGrowth(onEnd) {
  const site = await startInstallation(onEnd);
  const example = resolve('examples/incident-agent');
  const folder = mkdtempSync(join(site.folder, 'agent-'));
  cpSync('test/support/memory/agent.js', join(folder, 'worker.js'));
  writeFileSync(join(folder, 'berthage.yaml'), 'command: node worker.js\n');
  writeFileSync(join(folder, 'package.json'), '{"type": "module"}');

  const story = await deployWithCeiling(site, example, 'small-2x');
  const tell = () => story('triage', { service: 'checkout' });
  const spike = await deployWithCeiling(site, folder, 'small-1x');
  const stories = await killsIn(STORIES, tell);
  const spikes = await killsIn(SPIKES, () => spike('hold', { mib: 2048, mibPerSecond: 1600, ms: 200 }));
  const endLoad = keepBusy(site);
  const busyStories = await killsIn(SPIKES, tell).finally(endLoad);

  const spared = (measure, kills, atLeast) =>
    row(measure, kills.filter((count) => count === 0).length, kills.length, { atLeast });
  const rows = [
    spared("The README's story with a ceiling: runs with no kill", stories, 0.95),
    spared('A spike to 2 GB at 1,600 MiB a second on small-1x: runs with no kill', spikes, 0.9),
    spared('The story while the server is busy: runs with no kill', busyStories, 0.9),
  ];

  const before = process.env.BERTHAGE_BENCH_BEFORE;
  if (!before) return rows;
  const oldSite = await startInstallation(onEnd, { bin: resolve(before, 'bin/berthage') });
  // Its answers are those of an earlier contract.
  oldSite.client = new Client(oldSite.url, oldSite.token);
  const oldStory = await deployWithCeiling(oldSite, resolve(before, 'examples/incident-agent'), 'small-2x');
  const oldStories = await killsIn(STORIES_BEFORE, () => oldStory('triage', { service: 'checkout' }));
  const mean = (kills) => kills.reduce((total, count) => total + count, 0) / kills.length;
  return [...rows, row('Kills in one story, against 0.1.0', mean(stories), mean(oldStories))];
}
