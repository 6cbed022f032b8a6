import { readFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { resolve } from 'node:path';
import { Client } from '@berthage/client';
import { Agent } from '../support/agent';
import { cleanEnv, spawnCli } from '../support/cli';
import { Installation } from '../support/installation';
import { startPostgres, startRedis } from '../support/services/services';
import { send } from './load';

export const AGENT_FOLDER = resolve('test/bench/agent');

/** PostgreSQL with fsync on, Redis, and a server whose rate limits are lifted. */
export async function startInstallation(onEnd, { prepare, ...options } = {}) {
  const postgres = await startPostgres({ fsync: true });
  onEnd(() => postgres.dispose());
  await prepare?.(postgres);
  const redis = await startRedis();
  onEnd(() => redis.dispose());
  const site = await Installation.start({ postgres, redis, ...options });
  onEnd(() => site.dispose());
  // Another checkout's answers may be those of an earlier contract, so they are not checked against this one's.
  if (options.bin) site.client = new Client(site.url, site.token);
  return site;
}

/** The benchmark's agent in a project of its own, on managed workers of the default size, reached by the public API. */
export async function deployAgent(
  site,
  { workers = 1, slots = 64, name = 'Berthage', folder = AGENT_FOLDER, size = null, ...more } = {},
) {
  const settings = { size, minReplicas: workers, maxReplicas: workers, concurrency: slots, ...more };
  const agent = await Agent.create(site, undefined, settings);
  // The CLI brings its own SDK along, so it has to be the one that belongs to the server.
  const deployed = await spawnCli(['deploy', folder, '--project', agent.project, '--env', agent.environment], {
    bin: site.controller.bin,
    env: cleanEnv(site.folder, { BERTHAGE_URL: site.url, BERTHAGE_TOKEN: site.token }),
  });
  if (deployed.code !== 0) throw new Error(deployed.stdout + deployed.stderr);
  await agent.settlesAt(workers + Number(more.spareWorker ?? 0));

  const [runsUrl, headers] = [`${site.url}${agent.path}/runs`, { authorization: `Bearer ${site.token}` }];
  const run = async (workflow, input) => {
    const { status, output, error } = await send('POST', `${runsUrl}?wait=60`, headers, { workflow, input });
    if (status !== 'completed') throw new Error(`A run is ${status}: ${error?.message}`);
    return output;
  };
  return { name, agent, runsUrl, headers, run };
}

/** What a worker's cgroup holds, page cache left out. */
export function workingSetMib(pid) {
  const [, folder] = /BERTHAGE_CGROUP_DIR=([^\0]+)/.exec(readFileSync(`/proc/${pid}/environ`, 'utf8')) ?? [];
  if (folder === undefined) throw new Error('This group needs workers in cgroups.');
  const amounts = readFileSync(`/proc/${pid}/root${folder}/memory.stat`, 'utf8').matchAll(
    /^(?:rss|anon|shmem) (\d+)/gm,
  );
  return [...amounts].reduce((bytes, [, amount]) => bytes + Number(amount), 0) / 2 ** 20;
}

export function residentMib(pid) {
  return Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;
}

/** The whole machine's CPU time so far. */
export const busyMs = () =>
  cpus().reduce((total, { times }) => total + times.user + times.nice + times.sys + times.irq, 0);

export function cpuSeconds(pid) {
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  const [user, system] = stat.slice(stat.lastIndexOf(')')).split(' ').slice(12, 14);
  return (Number(user) + Number(system)) / 100;
}
