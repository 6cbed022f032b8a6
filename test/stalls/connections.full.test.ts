import { Database, DatabaseAddress, isOutage, Jobs, Wakeups } from '@berthage/platform';
import { describe, expect } from 'vitest';
import { NoTracing } from '../../libs/server/platform/src/tracing/tracing';
import { unique } from '../support/installation';
import { sql } from '../support/services/services';
import { TcpProxy } from '../support/tcp-proxy';
import { testsInStep } from '../support/in-step';
import { onTestFinished } from '../support/current-test';
import { emptyDatabase } from '../support/databases';
import { times, until } from '../support/wait';
import { holdLocks } from './support';

async function proxyFor(url) {
  const proxy = await TcpProxy.start(url);
  onTestFinished(() => proxy.close());
  return proxy;
}

async function databaseBehindProxy(deadlines, url = process.env.TEST_DATABASE_URL) {
  const proxy = await proxyFor(url);
  const address = new DatabaseAddress(
    { connectionString: proxy.url },
    { silenceMs: 400, timeoutMs: 600_000, ...deadlines },
  );
  const database = new Database(address);
  onTestFinished(() => database.onApplicationShutdown());
  return { proxy, address, database, url };
}

const failureOf = (promise) =>
  promise.then(
    () => expect.unreachable(),
    (error) => error,
  );
const succeeds = (work) => until(() => work().then(Boolean, () => false));

// These spend their time waiting for deadlines, so they all run at once.
const testAtOnce = testsInStep();

describe('PostgreSQL', () => {
  testAtOnce('a statement may outlast many silences while the database is working on it', async () => {
    const { database } = await databaseBehindProxy();
    expect(await database.queries.$queryRaw`SELECT 1 AS one FROM pg_sleep(3)`).toEqual([{ one: 1 }]);
  });

  testAtOnce("a server's statement and its wait for a lock end at the timeout, and a command's do not", async () => {
    const { database, address, url } = await databaseBehindProxy(
      { silenceMs: 100, timeoutMs: 1000 },
      await emptyDatabase(),
    );
    await holdLocks(url, 'SELECT pg_advisory_xact_lock(1)');
    const [slow, locked, command] = await Promise.all([
      failureOf(database.queries.$executeRaw`SELECT pg_sleep(600)`),
      failureOf(database.transaction((tx) => tx.$executeRaw`SELECT pg_advisory_xact_lock(1)`, { owner: 'one' })),
      address.inSession((session) => session.query('SELECT FROM pg_sleep(4)')),
    ]);
    expect([isOutage(slow), isOutage(locked), command.rowCount]).toEqual([true, true, 1]);
  });

  testAtOnce('a transaction whose connection goes silent fails, and its session is ended with its locks', async () => {
    const { database, proxy, url } = await databaseBehindProxy();
    let pid;
    const failure = await failureOf(
      database.transaction(async (tx) => {
        // Only the server can end the session then.
        await tx.$executeRaw`SET LOCAL idle_in_transaction_session_timeout = 0`;
        [{ pid }] = await tx.$queryRaw`SELECT pg_backend_pid() AS pid`;
        proxy.silence();
        await tx.$executeRaw`SELECT 1`;
      }),
    );
    expect([isOutage(failure), failure.message]).toEqual([true, expect.stringContaining('had not answered')]);
    await until(async () => (await sql(url, 'SELECT FROM pg_stat_activity WHERE pid = $1', [pid])).length === 0);
    await succeeds(() => database.queries.$queryRaw`SELECT 1`);
  });

  testAtOnce("a command's silent connection is dropped too", async () => {
    const { address, proxy } = await databaseBehindProxy({ silenceMs: 100 });
    const failure = await failureOf(address.inSession((session) => (proxy.silence(), session.query('SELECT 1'))));
    expect(failure.message).toContain('had not answered');
  });

  testAtOnce('while new connections hear nothing either, work is refused without a wait', async () => {
    const { database, proxy } = await databaseBehindProxy();
    const query = () => database.queries.$queryRaw`SELECT 1`;
    await query();
    proxy.swallowsNewConnections = true;
    proxy.silence();
    await failureOf(query());
    const refusals = await Promise.all(times(30, () => failureOf(query())));
    expect(new Set(refusals.map((error) => isOutage(error) && error.message))).toEqual(
      new Set(['The database does not answer new connections']),
    );
    proxy.swallowsNewConnections = false;
    proxy.cut();
    await succeeds(query);
  });

  testAtOnce('a write to a database that has become read-only is an outage', async () => {
    const { database } = await databaseBehindProxy();
    const write = database.transaction(async (tx) => {
      await tx.$executeRaw`SET TRANSACTION READ ONLY`;
      await tx.$executeRaw`CREATE TABLE never_made ()`;
    });
    expect(isOutage(await failureOf(write))).toBe(true);
  });
});

describe('after their connections have gone silent', () => {
  for (const backend of ['Redis', 'PostgreSQL']) {
    testAtOnce(`jobs come through the queue on ${backend} again`, async () => {
      const proxy = await proxyFor(backend === 'Redis' ? process.env.TEST_REDIS_URL : await emptyDatabase());
      const settings = backend === 'Redis' ? { redisUrl: proxy.url, redisPrefix: unique() } : {};
      const address = new DatabaseAddress({ connectionString: proxy.url }, { silenceMs: 400, timeoutMs: 600_000 });
      const jobs = new Jobs(settings, address, console, new NoTracing());
      onTestFinished(() => (proxy.cut(), jobs.beforeApplicationShutdown()));
      const delivered = new Set();
      jobs.handle('pulse', async (id, { isFromQueue }) => void (isFromQueue && delivered.add(id)));
      jobs.startConsuming();
      const isDelivered = async (id) => (jobs.enqueue('pulse', id), delivered.has(id));

      await until(() => isDelivered('before'));
      proxy.silence();
      await until(() => isDelivered('after'));
    });
  }

  testAtOnce('wake-ups reach a process that only listens again', async () => {
    const [proxy, redisPrefix] = [await proxyFor(process.env.TEST_REDIS_URL), unique()];
    const log = { info: () => undefined, warn: () => undefined };
    const [sender, listener] = [process.env.TEST_REDIS_URL, proxy.url].map((redisUrl) => {
      const wakeups = new Wakeups({ redisUrl, redisPrefix }, log);
      onTestFinished(() => wakeups.beforeApplicationShutdown());
      return wakeups;
    });
    // A gap wakes every topic, so a wake-up has come through Redis only if another topic was spared.
    const passes = async () => {
      const [meant, other] = [listener.watch('run:meant'), listener.watch('run:other')];
      await until(async () => (sender.wake('run:meant'), meant.wasWoken));
      return !other.wasWoken;
    };
    await until(passes);
    proxy.silence();
    await until(passes);
  });
});
