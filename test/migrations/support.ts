import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DatabaseAddress, migrate } from '@berthage/platform';
import pg from 'pg';
import { expect, onTestFinished } from 'vitest';
import { emptyDatabase } from '../support/databases';
import { sql } from '../support/services/services';
import { until } from '../support/wait';

/** `gate(name)` keeps a statement busy, as a large table would, for as long as a test keeps that gate shut. */
export const FIRST = `
  CREATE TYPE state AS ENUM ('new');
  CREATE TABLE items (id int PRIMARY KEY, state state NOT NULL DEFAULT 'new');
  INSERT INTO items SELECT generate_series(1, 30);
  CREATE TABLE notes (text text);
  CREATE INDEX notes_by_text ON notes (text);
  CREATE FUNCTION gate(name text, id int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
  BEGIN
    WHILE id = 15 AND NOT pg_try_advisory_xact_lock_shared(hashtext(name)) LOOP PERFORM pg_sleep(0.01); END LOOP;
    RETURN true;
  END $$;`;

/** It has every kind of step, and each would fail or leave a trace if it were applied twice. */
export const SECOND = `
ALTER TYPE state ADD VALUE 'seen';
ALTER TABLE items ADD COLUMN visits int NOT NULL DEFAULT 0;
SELECT gate('transaction', 15);

--> batches
WITH batch AS (SELECT id FROM items WHERE id > coalesce($1, 0) ORDER BY id LIMIT 10),
  changed AS (UPDATE items SET state = 'seen', visits = visits + gate('batch', id)::int WHERE id IN (TABLE batch))
SELECT max(id) FROM batch;

--> step
ALTER TABLE items ADD CONSTRAINT items_seen CHECK (state = 'seen' AND gate('validation', id)) NOT VALID;

--> step
ALTER TABLE items VALIDATE CONSTRAINT items_seen;

--> step
-- A comment may say anything; even INDEX CONCURRENTLY.
CREATE INDEX CONCURRENTLY "items_by_gate" ON items (gate('index', id)) WHERE state = 'seen';

--> step
DROP INDEX CONCURRENTLY notes_by_text;`;

export const ADD_COLUMN = 'ALTER TABLE items ADD COLUMN added int';

/** What FIRST and SECOND leave when each step has been applied exactly once. */
export async function expectMigrated(query) {
  expect(await query('SELECT state, visits, count(*)::int FROM items GROUP BY 1, 2')).toEqual([
    { state: 'seen', visits: 1, count: 30 },
  ]);
  expect(await query(`SELECT convalidated FROM pg_constraint WHERE conname = 'items_seen'`)).toEqual([
    { convalidated: true },
  ]);
  expect(await ownIndexes(query)).toMatchObject([{ name: 'items_by_gate', isValid: true }]);
  expect(
    await query(`SELECT migration_name AS name, applied_steps_count AS steps, logs, finished_at IS NOT NULL AS finished
      FROM _prisma_migrations ORDER BY started_at`),
  ).toEqual([
    { name: '1_test', steps: 1, logs: null, finished: true },
    { name: '2_test', steps: 6, logs: null, finished: true },
  ]);
}

export function ownIndexes(query) {
  return query(`SELECT indexrelid AS id, indexrelid::regclass::text AS name, indisvalid AS "isValid" FROM pg_index
    WHERE indrelid IN ('items'::regclass, 'notes'::regclass) AND NOT indisprimary ORDER BY 2`);
}

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'berthage-migrations-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function folderWith(...migrations) {
  const folder = scratchFolder();
  for (const [at, text] of migrations.entries()) {
    mkdirSync(join(folder, `${at + 1}_test`));
    writeFileSync(join(folder, `${at + 1}_test/migration.sql`), text);
  }
  return folder;
}

/** A database whose user has no rights beyond owning it, with `migrations` applied. */
export async function databaseWith(...migrations) {
  return migrated(await emptyDatabase({ owned: true }), migrations);
}

export async function migrated(url, migrations) {
  const address = new DatabaseAddress({ connectionString: url });
  const query = (text) => sql(url, text);
  await migrate(address, folderWith(...migrations));
  return {
    address,
    query,
    migrate: (all, options) => migrate(address, folderWith(...all), options),
    /** Runs `text` in a transaction that stays open until `end` is called. */
    async hold(text) {
      const client = new pg.Client(url).on('error', () => undefined);
      await client.connect();
      onTestFinished(() => client.end());
      await client.query(`BEGIN; ${text}`);
      return { pid: client.processID, end: () => client.query('COMMIT') };
    },
    /** Waits for another session of this database to meet `condition`, and resolves with its process id. */
    async sessionWhere(condition) {
      const find = `SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND ${condition}`;
      return until(async () => (await query(find))[0]?.pid);
    },
  };
}

export const shutGate = (name) => `SELECT pg_advisory_xact_lock(hashtext('${name}'))`;
export const AT_A_GATE = `wait_event = 'PgSleep'`;
export const POLLS_FOR_THE_LOCK = `state = 'idle' AND query LIKE '%pg_try_advisory_lock%'`;

/** A log that keeps the fields of its warnings. */
export function keptLog() {
  const warnings = [];
  return { warnings, info: () => undefined, warn: (_, fields) => warnings.push(fields) };
}
