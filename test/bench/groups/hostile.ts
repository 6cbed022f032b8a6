import { spawn } from 'node:child_process';
import { mkdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { parse } from 'yaml';
import { mibOf, parseQuantity } from '@berthage/contracts';
import { memoryLimitWrites } from '../../../libs/runtimes/src/process/cgroups/limits';
import { cgroupOf } from '../../support/cgroups';
import { createHostileTenant } from '../../support/hostile-tenant';
import { deployAgent, startInstallation } from '../berthage';
import { row } from '../figures';
import { applyRuns } from '../load';

/** An empty value takes a setting back to its default. Tests lift these. */
const DEFAULT_LIMITS = {
  BERTHAGE_MAX_REQUESTS_PER_SECOND: '',
  BERTHAGE_MAX_RUN_REQUESTS_PER_SECOND: '',
  BERTHAGE_HEAVY_WORK_PERCENT: '',
};

/** Node sizes its heap by the cgroup that it starts in, so this process goes there for as long as it takes to spawn the server. */
async function restartInCgroup(onEnd, server, limitMib) {
  const { version, folders } = cgroupOf('self');
  const folder = join(folders.memory, `berthage-bench-${process.pid}`);
  await server.stop();
  mkdirSync(folder);
  onEnd(() => server.kill().then(() => rmdirSync(folder)));
  const [{ file, value }] = memoryLimitWrites(version, limitMib * 2 ** 20);
  writeFileSync(join(folder, file), String(value));
  writeFileSync(join(folder, 'cgroup.procs'), String(process.pid));
  const started = server.start();
  writeFileSync(join(folders.memory, 'cgroup.procs'), String(process.pid));
  await started;
}

/** Resolves once it is at work, with a function that stops it and gives its tally. */
async function spawnHostileTenant(onEnd, site) {
  const child = spawn(process.execPath, ['tools/run.mjs', 'test/bench/hostile-main.ts'], {
    env: { ...process.env, HOSTILE_PROJECTS: JSON.stringify(await createHostileTenant(site)) },
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  onEnd(() => child.stdin.end());
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  if ((await lines.next()).value !== 'started') throw new Error('The hostile tenant did not start.');
  return async () => {
    child.stdin.end();
    return JSON.parse((await lines.next()).value);
  };
}

/** The roles are split and the API process has the memory limit of the Helm chart. */
export async function measureHostileTenant(onEnd) {
  const chart = parse(readFileSync('deploy/helm/berthage/values.yaml', 'utf8'));
  const limitMib = mibOf(parseQuantity(chart.api.resources.limits.memory));
  const env = { ...DEFAULT_LIMITS, BERTHAGE_MAX_JOURNAL_BYTES: String(8 * 2 ** 20) };
  const site = await startInstallation(onEnd, { roles: ['api', 'controller'], env });
  const [api] = site.apis;
  await restartInCgroup(onEnd, api, limitMib);
  const quiet = await deployAgent(site);

  await applyRuns(quiet, 8, 5000);
  const idle = await applyRuns(quiet, 1, 8000);
  const stop = await spawnHostileTenant(onEnd, site);
  const beside = await applyRuns(quiet, 1, 20_000);
  const tally = await stop();
  console.error(`  The hostile tenant's answers: ${JSON.stringify(tally)}`);
  if (api.child.exitCode !== null || api.child.signalCode !== null) throw new Error('The server has died.');

  const peakMib = Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${api.child.pid}/status`, 'utf8'))[1]) / 1024;
  return [
    row('A quiet tenant’s p99 in ms beside a hostile one, against idle', beside.p99, idle.p99, { atMost: 3 }),
    row('Its p50 in ms, against idle', beside.p50, idle.p50),
    row('Its runs a second, one at a time, against idle', beside.perSecond, idle.perSecond),
    row('The API process’s peak in MiB, against the chart’s limit', peakMib, limitMib, { atMost: 1 }),
  ];
}
