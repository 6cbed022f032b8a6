// Each of these starts a database server of its own.
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { migrate, startEmbeddedDatabase } from '@berthage/platform';
import { expect, onTestFinished, test } from 'vitest';
import { startPostgres } from '../support/services/services';
import { ADD_COLUMN, expectMigrated, FIRST, folderWith, migrated, scratchFolder, SECOND } from './support';

test('a migration makes a slow autovacuum give way', async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.dispose());
  const database = await migrated(postgres.url, [FIRST]);
  // With a pause of 100 ms for each of its pages, this vacuum would take far longer than a test may.
  await database.query(`
    ALTER TABLE items SET (fillfactor = 10, autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1);
    INSERT INTO items SELECT generate_series(31, 60000)`);
  await database.query('ALTER SYSTEM SET autovacuum_naptime = 1');
  await database.query('SELECT pg_reload_conf()');
  await database.sessionWhere(`query LIKE 'autovacuum:%items%'`);

  await database.migrate([FIRST, ADD_COLUMN], { waitLimitMs: 30_000 });
  expect(await database.query('SELECT added FROM items WHERE id = 1')).toEqual([{ added: null }]);
});

test('the embedded database takes every kind of step, and resumes after one that failed', async () => {
  const thread = pathToFileURL(resolve('dist/embedded-database.js'));
  const { address, stop } = await startEmbeddedDatabase(join(scratchFolder(), 'database'), thread);
  onTestFinished(stop);
  const query = (text) => address.inSession(async (session) => (await session.query(text)).rows);
  await migrate(address, folderWith(FIRST));
  const defineGate = (body) =>
    query(`CREATE OR REPLACE FUNCTION gate(name text, id int) RETURNS boolean IMMUTABLE RETURN ${body}`);

  await defineGate(`1 / (name <> 'index' OR id <> 15)::int = 1`);
  await expect(migrate(address, folderWith(FIRST, SECOND))).rejects.toThrow('Step 5 of 6');
  await defineGate('id > 0');
  await migrate(address, folderWith(FIRST, SECOND));
  await expectMigrated(query);
});
