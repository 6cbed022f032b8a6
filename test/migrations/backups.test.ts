import { buffer } from 'node:stream/consumers';
import { Readable } from 'node:stream';
import { decodeBackup, dumpDatabase, encodeBackup, readMigrations, restoreDatabase } from '@berthage/platform';
import { expect, test } from 'vitest';
import { AT_A_GATE, databaseWith, expectMigrated, FIRST, folderWith, SECOND, shutGate } from './support';

const backUp = ({ address }) => address.inSession((session) => buffer(encodeBackup(dumpDatabase(session, 'test'))));

const restore = ({ address }, backup, migrations) =>
  address.inSession((session) =>
    restoreDatabase(session, decodeBackup(Readable.from([backup])), readMigrations(folderWith(...migrations))),
  );

const objectsIn = ({ query }) =>
  query(
    `SELECT objid FROM pg_depend WHERE refobjid = 'public'::regnamespace AND refclassid = 'pg_namespace'::regclass`,
  );

test.each([
  ['before', [FIRST]],
  ['after', [FIRST, SECOND]],
])('a backup from %s a migration of many steps is restored', async (_, migrations) => {
  const backup = await backUp(await databaseWith(...migrations));
  const copy = await databaseWith();
  await restore(copy, backup, [FIRST, SECOND]);
  await expectMigrated(copy.query);
});

test('no backup is made of a database that is half migrated', async () => {
  const database = await databaseWith(FIRST);
  const held = await database.hold(shutGate('index'));
  const migrating = database.migrate([FIRST, `CREATE INDEX CONCURRENTLY gated ON items (gate('index', id))`]);
  await database.sessionWhere(AT_A_GATE);
  await expect(backUp(database)).rejects.toThrow('No backup was made, because the migration 2_test has not finished');
  await held.end();
  await migrating;
});

test('a restore whose last migration fails leaves the database as it was', async () => {
  const backup = await backUp(await databaseWith(FIRST));
  const copy = await databaseWith();
  await copy.query('CREATE FUNCTION theirs() RETURNS int RETURN 1');
  const before = await objectsIn(copy);
  const failing = 'CREATE TABLE later ();\n--> step\nSELECT 1 / 0';
  await expect(restore(copy, backup, [FIRST, SECOND, failing])).rejects.toThrow('division by zero');
  expect(await objectsIn(copy)).toEqual(before);
});

test('a restore that is killed while it migrates keeps servers out, and the next one starts afresh', async () => {
  const backup = await backUp(await databaseWith(FIRST));
  const copy = await databaseWith();
  const held = await copy.hold(shutGate('index'));
  const killed = expect(restore(copy, backup, [FIRST, SECOND])).rejects.toThrow('terminating connection');
  await copy.query(`SELECT pg_terminate_backend(${await copy.sessionWhere(AT_A_GATE)})`);
  await killed;
  await held.end();

  await expect(copy.migrate([FIRST, SECOND])).rejects.toThrow('A restore into this database did not finish');
  await restore(copy, backup, [FIRST, SECOND]);
  await expectMigrated(copy.query);
});
