import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { startEmbeddedDatabase } from '@berthage/platform';
import pg from 'pg';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { times } from '../support/wait';

const folder = mkdtempSync(join(tmpdir(), 'berthage-test-'));
let database, pool;
beforeAll(async () => {
  database = await startEmbeddedDatabase(join(folder, 'database'), pathToFileURL('dist/embedded-database.js'));
  pool = database.address.pool(10);
  await pool.query('CREATE TABLE notes (id int PRIMARY KEY)');
});
afterAll(async () => {
  await pool.end();
  await database.stop();
  rmSync(folder, { recursive: true });
});

test('400 pooled queries each get their own rows while other clients hold transactions and fail', async () => {
  const inTransaction = async (id) => {
    const client = await pool.connect();
    await client.query('BEGIN');
    await client.query('INSERT INTO notes VALUES ($1)', [id]);
    await client.query(id % 2 ? 'SELECT 1 / $1' : 'SELECT $1::int', [0]).catch(() => undefined);
    await client.query('COMMIT');
    client.release();
  };
  const answers = await Promise.all(
    times(
      400,
      async (at) =>
        (await Promise.all([pool.query('SELECT $1::int AS own', [at]), at < 40 && inTransaction(at)]))[0].rows[0].own,
    ),
  );
  expect(answers).toEqual(times(400, (at) => at));
  expect((await pool.query('SELECT id FROM notes ORDER BY id')).rows).toEqual(times(20, (at) => ({ id: 2 * at })));
});

test('a client that disappears in mid-transaction is rolled back, and frees the database', async () => {
  const client = new pg.Client(database.address.config).on('error', () => undefined);
  await client.connect();
  await client.query('BEGIN; INSERT INTO notes VALUES (1000)');
  client.connection.stream.destroy();
  expect((await pool.query('SELECT FROM notes WHERE id = 1000')).rowCount).toBe(0);
});

test('a large value passes both ways whole', async () => {
  const text = 'é0123456789'.repeat(500_000);
  expect((await pool.query('SELECT $1::text AS text', [text])).rows[0].text === text).toBe(true);
});
