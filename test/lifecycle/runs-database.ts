import { createHash } from 'node:crypto';
import { Database, DatabaseAddress, HotPath, migrate, Wakeups } from '@berthage/platform';
import { afterAll, beforeAll } from 'vitest';
import { RequestShare } from '../../libs/server/platform/src/http/shares/request-share';
import { TenantShares } from '../../libs/server/platform/src/http/shares/tenant-shares';
import { Admission } from '../../libs/server/runs/src/admission/admission.service';
import { Claims } from '../../libs/server/runs/src/execution/claims.service';
import { WaitingClaims } from '../../libs/server/runs/src/execution/waiting-claims';
import { RunWriter } from '../../libs/server/runs/src/lifecycle/run-writer';
import { insertRuns } from '../../libs/server/runs/src/lifecycle/submit.store';
import { Alarms } from '../../libs/server/runs/src/waits/alarms';
import { Outcomes } from '../../libs/server/runs/src/waits/outcomes.service';
import { involvesWaits, WaitWriter } from '../../libs/server/runs/src/waits/wait-writer';
import { emptyDatabase } from '../support/databases';
import { sql } from '../support/services/services';

export const ENVIRONMENT_ID = 'env_1';

// PostgreSQL finds this now() before its own, so the statements run on the test's clock.
const TEST_CLOCK = `
  CREATE TABLE clock AS SELECT 0::float8 AS ms;
  CREATE FUNCTION public.now() RETURNS timestamptz LANGUAGE sql STABLE RETURN (SELECT to_timestamp(ms / 1000) FROM clock);
  ALTER TABLE runs ALTER waiting_since SET DEFAULT public.now();
  DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET search_path = public, pg_catalog', current_database()); END $$`;

// A statement's text begins with its name.
const LOG_OF_MOVES = `
  CREATE TABLE moves (statement text, was text, became text, UNIQUE (statement, was, became));
  CREATE FUNCTION log_move() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO moves VALUES (split_part(current_query(), ' ', 2), OLD.status, NEW.status) ON CONFLICT DO NOTHING;
    RETURN NULL;
  END $$;
  CREATE TRIGGER move_logged AFTER UPDATE ON runs FOR EACH ROW WHEN (OLD.status <> NEW.status) EXECUTE FUNCTION log_move()`;

const TENANT = `
  INSERT INTO organizations (id, slug, plan_name) VALUES ('org_1', 'one', 'default');
  INSERT INTO projects (id, org_id, slug) VALUES ('prj_1', 'org_1', 'one');
  INSERT INTO environments (id, project_id, name) VALUES ('${ENVIRONMENT_ID}', 'prj_1', 'production')`;

/** The server's own stores on a real PostgreSQL, with no server around them. */
class RunsDatabase {
  async open() {
    this.url = await emptyDatabase();
    const address = new DatabaseAddress({ connectionString: this.url });
    await migrate(address, 'prisma/migrations');
    await sql(this.url, [TEST_CLOCK, LOG_OF_MOVES, TENANT].join(';'));
    this.pool = address.pool(3);
    this.database = new Database(address);
    this.hotPath = new HotPath(address, { isEmbedded: false });
    this.writer = new RunWriter(this.hotPath);
    this.outcomes = new Outcomes(this.database, new Alarms(), new Wakeups({}), { announce: () => undefined });
    this.waitWriter = new WaitWriter(this.database, undefined, this.outcomes);
  }

  async close() {
    await Promise.all([
      this.pool?.end(),
      this.database?.onApplicationShutdown(),
      this.hotPath?.onApplicationShutdown(),
    ]);
  }

  get queries() {
    return this.database.queries;
  }

  /** A history repeats the statements that have parameters thousands of times, so those are prepared. */
  async sql(text, values) {
    const name = values && createHash('sha1').update(text).digest('hex');
    return (await this.pool.query({ name, text, values })).rows;
  }

  clear() {
    return this.sql('DELETE FROM runs; DELETE FROM steps; DELETE FROM attempts; DELETE FROM workers');
  }

  async submit(fields) {
    const run = {
      environmentId: ENVIRONMENT_ID,
      workflow: 'work',
      timeoutMs: 1e9,
      createdBy: 'key_1',
      escalated: false,
    };
    await insertRuns(this.queries, [{ ...run, ...fields }]);
  }

  async commit(worker, write) {
    if (!involvesWaits(write)) return this.writer.commit(worker, write, 0);
    return (await this.waitWriter.commit(worker, [write])).get(write.token);
  }

  async saveWorker({ id, status = 'ready', artifactId = 'art_1', placement = null, isCrowded = false }) {
    await this.sql(
      `INSERT INTO workers (id, token_hash, project_id, environment_id, status, artifact_id, placement, role, crowded_since, features)
       VALUES ($1, $1, 'prj_1', '${ENVIRONMENT_ID}', $2, $3, $4, $5, CASE WHEN $6 THEN now() END, '{waits}')
       ON CONFLICT (id) DO UPDATE SET status = excluded.status, crowded_since = excluded.crowded_since`,
      [id, status, artifactId, placement, placement ? 'side' : 'main', isCrowded],
    );
  }

  /** Other workers' rows are saved only when they act, so those that no longer pass runs over are brought up to date here. */
  takeByMemory(id, memoryMib, passingOver) {
    return this.sql(
      `WITH others AS (UPDATE workers SET passing_over_since = NULL WHERE passing_over_since IS NOT NULL AND id <> $1 AND id <> ALL($3))
       UPDATE workers SET features = '{memory,waits}', size = $2 WHERE id = $1 AND size IS NULL`,
      [id, { memoryMib }, passingOver],
    );
  }

  /** A fresh `Claims` remembers no empty queue, so each call reaches the database. */
  claim(worker, received) {
    const record = { hosting: 'managed', environmentId: ENVIRONMENT_ID, artifactId: 'art_1', ...worker };
    const wakeups = new Wakeups({});
    const admission = new Admission(this.database, this.hotPath, wakeups, { enqueue: () => undefined });
    const claims = new Claims(this.hotPath, wakeups, admission, new WaitingClaims());
    const share = new RequestShare(new TenantShares({ transferMemoryMib: 150, heavyWorkPercent: 100 }));
    return claims.claim(record, { slots: 1000, received }, { timeoutMs: 0, abandoned: () => false }, share);
  }
}

export function useRunsDatabase() {
  const db = new RunsDatabase();
  beforeAll(() => db.open());
  afterAll(() => db.close());
  return db;
}
