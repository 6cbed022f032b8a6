import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { DatabaseAddress, migrate } from '@berthage/platform';
import pg from 'pg';
import { times } from '../../support/wait';
import { deployAgent, startInstallation } from '../berthage';
import { row } from '../figures';
import { fillHistory } from '../history';
import { applyRuns, inputOf } from '../load';

const STORED_RUNS = Number(process.env.BERTHAGE_BENCH_STORED_RUNS ?? 1_000_000);
const RUNS_IN_FLIGHT = 16;
const LONGEST_STALL_MS = 1000;
const BACKUP_MS = 5000;

// A status that a run has before it ends. One constraint lists those, and one index lists the statuses that are rare.
const ADD_STATUS = `
ALTER TYPE run_status ADD VALUE 'benchmark';
--> step
ALTER TABLE runs DROP CONSTRAINT runs_ended,
  ADD CONSTRAINT runs_ended CHECK ((ended_at IS NULL) = (status NOT IN ('completed', 'failed', 'cancelled'))) NOT VALID;
--> step
ALTER TABLE runs VALIDATE CONSTRAINT runs_ended;
--> step
CREATE INDEX CONCURRENTLY runs_notable_new ON runs (project_id, status, id)
WHERE status IN ('held', 'failed', 'cancelled', 'benchmark');
--> step
DROP INDEX CONCURRENTLY runs_notable;
--> step
ALTER INDEX runs_notable_new RENAME TO runs_notable;`;

/** The longest that any run takes while each migration is applied. A stall is at most that long. */
export async function measureMigration(onEnd) {
  const site = await startInstallation(onEnd);
  const berthage = await deployAgent(site);
  await fillHistory(site, berthage, { projects: 1000, runs: STORED_RUNS });
  await applyRuns(berthage, RUNS_IN_FLIGHT, 3000);

  const folder = join(site.folder, 'migrations');
  cpSync('prisma/migrations', folder, { recursive: true });
  let added = 0;
  const apply = (sql) => {
    const name = `9999_benchmark_${added++}`;
    mkdirSync(join(folder, name));
    writeFileSync(join(folder, name, 'migration.sql'), sql);
    return migrate(new DatabaseAddress({ connectionString: site.databaseUrl }), folder);
  };

  const changes = {
    'nothing changes': () => pause(BACKUP_MS),
    'a status is added': () => apply(ADD_STATUS),
    'a column is added': () => apply('ALTER TABLE runs ADD COLUMN benchmark int NOT NULL DEFAULT 0'),
    'an index is added': () => apply('CREATE INDEX CONCURRENTLY runs_benchmark ON runs (project_id, workflow, id)'),
    'a column waits behind a backup': () => behindBackup(site, () => apply('ALTER TABLE runs ADD COLUMN late text')),
  };
  const rows = [];
  for (const [name, change] of Object.entries(changes)) {
    const measure = `Milliseconds for the slowest run while ${name}, with ${STORED_RUNS.toLocaleString('en')} stored`;
    rows.push(row(measure, await slowestRunDuring(berthage, change), LONGEST_STALL_MS, { atMost: 1 }));
  }
  return rows;
}

async function slowestRunDuring({ run }, change) {
  let [slowestMs, isOver] = [0, false];
  const client = async () => {
    while (!isOver) {
      const start = performance.now();
      await run('steps', inputOf(0));
      slowestMs = Math.max(slowestMs, performance.now() - start);
    }
  };
  const changeAmidRuns = async () => {
    await pause(500);
    await change();
    // After a change, PostgreSQL plans every prepared statement afresh, and that counts too.
    await pause(500);
  };
  await Promise.all([changeAmidRuns().finally(() => (isOver = true)), ...times(RUNS_IN_FLIGHT, client)]);
  return slowestMs;
}

/** Holds the lock that `berthage backup` holds. */
async function behindBackup(site, change) {
  const backup = new pg.Client(site.databaseUrl);
  await backup.connect();
  await backup.query('BEGIN; LOCK runs IN ACCESS SHARE MODE');
  await Promise.all([change(), pause(BACKUP_MS).then(() => backup.end())]);
}
