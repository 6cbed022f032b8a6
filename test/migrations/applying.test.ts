import { describe, expect, test } from 'vitest';
import { times, until } from '../support/wait';
import {
  ADD_COLUMN,
  AT_A_GATE,
  databaseWith,
  expectMigrated,
  FIRST,
  keptLog,
  ownIndexes,
  POLLS_FOR_THE_LOCK,
  SECOND,
  shutGate,
} from './support';

const LOCK_OF_0_1_0 = 'SELECT pg_advisory_xact_lock(72707369)';

describe.each([
  ['a transaction', shutGate('transaction'), AT_A_GATE],
  ['its second batch', shutGate('batch'), AT_A_GATE],
  ['the validation of a constraint', shutGate('validation'), AT_A_GATE],
  ['an index build', shutGate('index'), AT_A_GATE],
  ['the drop of an index', 'LOCK notes IN ACCESS SHARE MODE', `wait_event = 'virtualxid' AND query LIKE 'DROP%'`],
])('a migration that is cut off in %s is finished by the next start', (_, obstacle, isStuck) => {
  test('when the server died, and its session in PostgreSQL is still at work', async () => {
    const database = await databaseWith(FIRST);
    const held = await database.hold(obstacle);
    const kill = new AbortController();
    const killed = database.migrate([FIRST, SECOND], { signal: kill.signal });
    await database.sessionWhere(isStuck);
    kill.abort();
    await expect(killed).rejects.toThrow('Stopped before the database was migrated');

    const next = database.migrate([FIRST, SECOND]);
    await database.sessionWhere(POLLS_FOR_THE_LOCK);
    await held.end();
    await next;
    await expectMigrated(database.query);
  });

  test('when its session in PostgreSQL died', async () => {
    const database = await databaseWith(FIRST);
    const held = await database.hold(obstacle);
    const killed = expect(database.migrate([FIRST, SECOND])).rejects.toThrow('terminating connection');
    await database.query(`SELECT pg_terminate_backend(${await database.sessionWhere(isStuck)})`);
    await killed;

    await held.end();
    await database.migrate([FIRST, SECOND]);
    await expectMigrated(database.query);
  });
});

test('an index that a killed server went on to finish is not built again', async () => {
  const database = await databaseWith(FIRST);
  const held = await database.hold(shutGate('index'));
  const kill = new AbortController();
  const killed = database.migrate([FIRST, SECOND], { signal: kill.signal }).catch(() => undefined);
  await database.sessionWhere(AT_A_GATE);
  kill.abort();
  await killed;
  const [begun] = await ownIndexes(database.query);
  expect(begun).toMatchObject({ name: 'items_by_gate', isValid: false });

  await held.end();
  await database.migrate([FIRST, SECOND]);
  expect(await ownIndexes(database.query)).toEqual([{ ...begun, isValid: true }]);
});

test('a step that fails is named, keeps what came before it, and is tried again by the next start', async () => {
  const database = await databaseWith(FIRST);
  const all = [
    FIRST,
    ADD_COLUMN,
    `ALTER TABLE notes ADD n int;\n--> step\nCREATE UNIQUE INDEX CONCURRENTLY one ON items (state)`,
  ];
  await expect(database.migrate(all)).rejects.toThrow(
    'Step 2 of 2 of the migration 3_test failed: could not create unique index "one"',
  );
  expect(await database.query('SELECT added, n FROM items, notes')).toEqual([]);
  await expect(database.migrate(all.slice(0, 2))).rejects.toThrow('this version lacks its migration 3_test');
  await expect(database.migrate(all.with(2, 'SELECT 1'))).rejects.toThrow('The migration 3_test has changed');

  await database.query('DELETE FROM items WHERE id > 1');
  await database.migrate(all);
  expect(await ownIndexes(database.query)).toContainEqual(expect.objectContaining({ name: 'one', isValid: true }));
});

describe('several servers', () => {
  test('that start at once on a new database apply each step once', async () => {
    const database = await databaseWith();
    await Promise.all(times(4, () => database.migrate([FIRST, SECOND])));
    await expectMigrated(database.query);
  });

  test('that start during an index build, 0.1.0 among them, do not get in its way', async () => {
    const database = await databaseWith(FIRST);
    const held = await database.hold(shutGate('validation'));
    const log = keptLog();
    const first = database.migrate([FIRST, SECOND], { log });
    await database.sessionWhere(AT_A_GATE);
    const others = [database.migrate([FIRST, SECOND]), database.query(LOCK_OF_0_1_0)];
    await database.sessionWhere(POLLS_FOR_THE_LOCK);
    await database.sessionWhere(`wait_event = 'advisory'`);

    await held.end();
    await Promise.all([first, ...others]);
    await expectMigrated(database.query);
    // A deadlock would have cost the build a retry.
    expect(log.warnings.filter(({ step }) => step === 5)).toEqual([]);
  });

  test('wait for a 0.1.0 server that is migrating, but not for ever', async () => {
    const database = await databaseWith();
    await database.hold(LOCK_OF_0_1_0);
    await expect(database.migrate([FIRST], { waitLimitMs: 200 })).rejects.toThrow('Another process has been migrating');
    expect(await database.query(`SELECT FROM pg_tables WHERE schemaname = 'public'`)).toEqual([]);
  });
});

describe('behind a long transaction', () => {
  test('a migration lets writes pass, and goes on when the transaction ends', async () => {
    const database = await databaseWith(FIRST);
    const backup = await database.hold('SELECT FROM items');
    const log = keptLog();
    const migrating = database.migrate([FIRST, ADD_COLUMN], { log });
    await until(() => log.warnings.length > 0);
    expect(log.warnings[0]).toMatchObject({ migration: '2_test', step: 1, oldestTransaction: { pid: backup.pid } });

    // Without a lock timeout, this write would wait behind the migration until the backup ends.
    await database.query('INSERT INTO items VALUES (31)');
    await backup.end();
    await migrating;
    expect(await database.query('SELECT added FROM items WHERE id = 31')).toEqual([{ added: null }]);
  });

  test.each([
    ['a change to a table', ADD_COLUMN],
    ['an index build', 'CREATE INDEX CONCURRENTLY by_state ON items (state)'],
  ])('%s gives up in the end, and says what is in its way', async (_, change) => {
    const database = await databaseWith(FIRST);
    const backup = await database.hold('SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT FROM items');
    await expect(database.migrate([FIRST, change], { waitLimitMs: 300 })).rejects.toThrow(
      new RegExp(`^Step 1 of 1 of the migration 2_test did not get its lock within 0.3 s.* process ${backup.pid} has`),
    );
    await backup.end();
    await database.migrate([FIRST, change]);
    expect(await database.query('SELECT FROM _prisma_migrations WHERE finished_at IS NOT NULL')).toHaveLength(2);
  });
});
