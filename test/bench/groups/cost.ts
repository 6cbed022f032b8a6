import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { sql } from '../../support/services/services';
import { cpuSeconds, deployAgent, startInstallation } from '../berthage';
import { row } from '../figures';
import { postgresPid, redisPid, secondsWithChildren } from '../idle';
import { applyRuns } from '../load';

const WARM_UP_RUNS = 4000;
const CASES = [
  { name: 'one worker', workers: 1, inFlight: 64, runs: 2500 },
  { name: 'alone', workers: 1, inFlight: 1, runs: 250 },
  { name: 'eight workers', workers: 8, inFlight: 64, runs: 2000 },
];

/**
 * What one run takes, counted and not timed, so that it means something on a busy machine too. The reference is the built
 * checkout in BERTHAGE_BENCH_BEFORE, if that is set.
 */
export async function measureCost(onEnd) {
  const folder = process.env.BERTHAGE_BENCH_BEFORE;
  const now = await costsOf(await startCounted(onEnd, resolve('bin/berthage')));
  const before = folder ? await costsOf(await startCounted(onEnd, resolve(folder, 'bin/berthage'))) : now;
  return Object.keys(now).map((measure) => row(measure, now[measure], before[measure]));
}

/** An installation whose PostgreSQL counts statements. */
async function startCounted(onEnd, bin) {
  const prepare = async (postgres) => {
    await sql(postgres.url, 'ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements');
    await postgres.stop();
    await postgres.start();
  };
  const site = await startInstallation(onEnd, { bin, prepare });
  await site.sql('CREATE SCHEMA counts; CREATE EXTENSION pg_stat_statements SCHEMA counts', null);
  return site;
}

async function costsOf(site) {
  const costs = {};
  const contenders = new Map();
  for (const { name, workers, inFlight, runs } of CASES) {
    if (!contenders.has(workers)) {
      contenders.set(workers, await deployAgent(site, { workers, slots: 64 / workers }));
      await applyRuns(contenders.get(workers), 64, { runs: WARM_UP_RUNS });
    }
    const contender = contenders.get(workers);
    const cost = await costOfOne(site, contender, runs, () => applyRuns(contender, inFlight, { runs }));
    for (const [measure, value] of Object.entries(cost)) costs[`${measure} for a run, ${name}`] = value;
  }
  return costs;
}

async function costOfOne(site, { agent }, runs, work) {
  const [serverPid, databasePid, queuePid] = [site.controller.child.pid, await postgresPid(site), await redisPid(site)];
  const workerPids = (await agent.workers()).map(({ pid }) => pid);
  const totals = async () => {
    const [database] = await site.sql(`
      SELECT pg_snapshot_xmax(pg_current_snapshot())::text::float8 AS commits, (pg_current_wal_insert_lsn() - '0/0')::float8 AS wal,
        (SELECT sum(calls)::float8 FROM counts.pg_stat_statements) AS statements`);
    return {
      Commits: database.commits,
      Statements: database.statements,
      // Every message goes to or from the server, and each that it writes has one that it reads.
      Messages: 2 * Number(/syscw: (\d+)/.exec(readFileSync(`/proc/${serverPid}/io`, 'utf8'))[1]),
      'WAL bytes': database.wal,
      "The server's CPU ms": 1000 * cpuSeconds(serverPid),
      "PostgreSQL's CPU ms": 1000 * secondsWithChildren(databasePid),
      "Redis's CPU ms": 1000 * cpuSeconds(queuePid),
      "The workers' CPU ms": 1000 * workerPids.reduce((sum, pid) => sum + cpuSeconds(pid), 0),
      "The load generator's CPU ms": 1000 * cpuSeconds(process.pid),
    };
  };
  const before = await totals();
  await work();
  return Object.fromEntries(
    Object.entries(await totals()).map(([name, total]) => [name, (total - before[name]) / runs]),
  );
}
