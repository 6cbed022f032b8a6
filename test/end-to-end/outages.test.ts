import { join } from 'node:path';
import pg from 'pg';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { charges, deployedAgent, endReasons, host, http, isAlive, useInstallation } from '../support/fixtures';
import { ServerProcess } from '../support/server-process';
import { redisCommand, startPostgres, startRedis } from '../support/services/services';
import { UnreliableProxy } from '../support/unreliable-proxy';
import { freePort, times, until } from '../support/wait';

const LEASE_MS = 4000;
let postgres, redis, proxy;
afterAll(() => Promise.all([postgres?.dispose(), redis?.dispose(), proxy?.close()]));

const site = useInstallation(async () => {
  [postgres, redis] = [await startPostgres(), await startRedis()];
  const workerApiUrl = async ([url]) => (proxy = await UnreliableProxy.start(url)).url;
  return { roles: ['api', 'controller'], postgres, redis, workerApiUrl, env: { BERTHAGE_LEASE_MS: String(LEASE_MS) } };
});
const api = () => site.apis[0];

/** How long an outage lasts is the condition under test. */
const hasLasted = (ms, since = Date.now()) => until(() => Date.now() - since > ms);

describe('a killed controller', () => {
  test('has a successor that adopts the same workers, whose runs never noticed', async () => {
    const { agent, world } = await deployedAgent(site, { minReplicas: 2, maxReplicas: 2 });
    const before = await agent.settlesAt(2);
    const runId = await agent.submit([{ name: 'speak', gate: 'go', does: 'print', amount: 'said with no controller' }]);
    await world.reached('speak');
    await site.controller.kill();
    world.open('go');
    expect(endReasons(await agent.ended(runId))).toEqual(['finished']);

    await site.controller.start();
    await until(
      () => agent.call('listEnvironmentLogs'),
      ({ items }) => items.some(({ text }) => text === 'said with no controller'),
    );
    const identities = (workers) => workers.map(({ id, pid }) => [id, pid]);
    expect(identities(await agent.workers())).toEqual(identities(before));

    await agent.resize('small-1x');
    await agent.settlesAt(2);
    expect(before.filter(({ pid }) => isAlive(pid))).toEqual([]);
    expect((await agent.workers('exited')).map(({ exit }) => exit.verdict)).toEqual(['planned', 'planned']);
  });

  test('has a successor that removes a worker whose row has ended', async () => {
    const { agent } = await deployedAgent(site);
    const [{ id, pid }] = await agent.settlesAt(1);
    await site.controller.kill();
    process.kill(pid, 'SIGSTOP');
    const exit = { verdict: 'lost', evidence: 'by the test', exitCode: null, signal: null, lastLogLines: [] };
    await site.sql("UPDATE workers SET status = 'exited', exited_at = now(), exit = $2 WHERE id = $1", [id, exit]);
    await site.controller.start();
    await until(() => !isAlive(pid));
    expect((await agent.settlesAt(1))[0].id).not.toBe(id);
  });
});

test('a worker and the servers killed together: every run goes on when the servers are back', async () => {
  const { agent, world } = await deployedAgent(site);
  const runIds = await Promise.all(times(3, () => agent.submit([{ name: 'one' }, { name: 'two', gate: 'go' }])));
  await world.reached('two', 3);
  const [{ pid }] = await agent.settlesAt(1);
  await Promise.all(site.servers.map((server) => server.kill()));
  process.kill(pid, 'SIGKILL');
  world.open('go');
  await Promise.all(site.servers.map((server) => server.start()));
  expect((await agent.allEnded(runIds)).map(({ status }) => status)).toEqual(times(3, () => 'completed'));
  expect(world.of('one')).toHaveLength(3);
});

test("a dead worker's last lines wait until the database takes them", async () => {
  const { agent } = await deployedAgent(site);
  const [{ pid }] = await agent.settlesAt(1);
  // The database answers as it does while it shuts down, but only here. A sequence counts through rollbacks.
  await site.sql(`
    CREATE SEQUENCE refusals;
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
      $$ BEGIN PERFORM nextval('refusals'); RAISE admin_shutdown; END $$;
    CREATE TRIGGER refuse BEFORE INSERT ON worker_logs EXECUTE FUNCTION refuse()`);
  const refusals = async () => Number((await site.sql('SELECT last_value FROM refusals'))[0].last_value);
  try {
    await agent.run([{ name: 'speak', does: 'print', amount: 'last words' }]);
    process.kill(pid, 'SIGKILL');
    await until(async () => (await agent.workers('exited')).length > 0);
    const atVerdict = await refusals();
    await until(refusals, (count) => count > atVerdict + 4);
  } finally {
    await site.sql('DROP FUNCTION refuse CASCADE; DROP SEQUENCE refusals');
  }
  const { items } = await until(
    () => agent.call('listEnvironmentLogs'),
    (logs) => logs.items.length > 0,
  );
  expect(items.map(({ text }) => text)).toEqual(['last words']);
});

test('a lost reply to a claim or a write costs nothing, and leaves no call of unknown outcome', async () => {
  const { agent, world } = await deployedAgent(site);
  const seen = new Set();
  proxy.dropsReply = ({ path, body, reply }) =>
    (path.endsWith('record') || reply.includes('runId')) && seen.size < seen.add(String(body)).size;
  onTestFinished(() => (proxy.dropsReply = () => false));
  const run = await agent.run([
    { name: 'pay', policy: 'default' },
    { name: 'file', policy: 'hold' },
  ]);
  expect([run.output, endReasons(run), world.effects.length]).toEqual([[1, 2], ['finished'], 2]);
  expect(seen.size).toBeGreaterThanOrEqual(6);
});

test('a worker frozen past its lease is lost: another finishes its run, and its own writes are refused', async () => {
  const { agent, world } = await deployedAgent(site);
  const writes = [];
  proxy.onExchange = (exchange) => exchange.path.endsWith('record') && writes.push(exchange);
  const runId = await agent.submit([
    { name: 'read', gate: 'go' },
    { name: 'pay', policy: 'default' },
  ]);
  await until(() => writes.length > 0);
  const pid = await agent.signal((await world.reached('read'))[0], 'SIGSTOP');
  world.open('go');

  const run = await agent.ended(runId);
  expect([run.output, endReasons(run)[0]]).toEqual([[2, 3], 'lost']);
  expect(isAlive(pid)).toBe(false);
  expect((await proxy.send(writes[0])).status).toBe(401);
  expect(world.of('pay')).toHaveLength(1);
});

test('a step that never yields keeps its lease', async () => {
  const { agent } = await deployedAgent(site);
  expect(
    endReasons(await agent.run([{ name: 'blocks', does: 'shell', amount: `sleep ${(1.5 * LEASE_MS) / 1000}` }])),
  ).toEqual(['finished']);
});

test.each([
  ['the api', () => api().kill(), () => api().start()],
  ['PostgreSQL', () => postgres.stop(), () => postgres.start()],
])('with %s away for two leases, live workers keep their 20 runs and deliver', async (_, stop, start) => {
  const { agent, world } = await deployedAgent(site, { concurrency: 20 });
  const runIds = await Promise.all(
    times(20, () => agent.submit([{ name: 'pay', gate: 'go', policy: 'default' }, { name: 'after' }])),
  );
  await world.reached('pay', 20);
  await stop();
  world.open('go');
  await hasLasted(2 * LEASE_MS);
  await start();
  expect((await agent.allEnded(runIds)).map((run) => [run.status, ...endReasons(run)])).toEqual(
    times(20, () => ['completed', 'finished']),
  );
  expect(world.effects).toHaveLength(40);
});

test('without PostgreSQL a request gets 503 and a time to come back, and health says so', async () => {
  await postgres.stop();
  onTestFinished(() => postgres.start());
  await http(site).get('/healthz').expect(200);
  await http(site).get('/readyz').expect(503);
  expect((await http(site).post('/v1/orgs').send({ slug: 'x' }).expect(503).expect('retry-after', '1')).body.code).toBe(
    'UNAVAILABLE',
  );
});

test('a caller who is waiting for a run when PostgreSQL goes is given the run, not told to submit it again', async () => {
  const { agent, world } = await deployedAgent(site);
  const body = { workflow: 'script', input: { world: world.url, moves: [{ name: 'slow', gate: 'go' }] } };
  const answer = agent.send('submitRun', { body, query: { wait: 60 } });
  const [{ runId }] = await world.reached('slow');
  await postgres.stop();
  const { body: run } = await answer.finally(() => postgres.start());
  expect(run).toMatchObject({ id: runId, endedAt: null });
  world.open('go');
  await until(
    () => agent.get(runId).catch(() => undefined),
    (stored) => stored?.status === 'completed',
  );
});

// With no cgroup, nothing enforces the limit while the controller is down.
test.runIf(host.hasCgroups)(
  'a hog fails after exactly three kills, though the controller is down for each and Redis is flushed',
  async () => {
    const { agent, world } = await deployedAgent(site);
    const runId = await agent.submit([{ name: 'hog', gate: 'go', does: 'leak', amount: 400 }]);
    for (let kill = 1; kill <= 3; kill++) {
      const { workerId } = (await world.reached('hog', kill)).at(-1);
      const pid = await agent.signal({ workerId }, 0);
      await site.controller.kill();
      world.open('go');
      world.openGates.clear();
      await until(() => !isAlive(pid));
      await redisCommand(redis.url, 'FLUSHALL');
      await site.controller.start();
    }
    const run = await agent.ended(runId);
    expect([run.error.code, endReasons(run), world.effects.length]).toEqual([
      'WORKER_OOM_KILLED',
      ['oom', 'oom', 'oom'],
      3,
    ]);
  },
);

test('with Redis stopped, servers boot and a run and a resize finish; when it is back, jobs go through it again', async () => {
  const { agent } = await deployedAgent(site);
  await redis.stop();
  expect((await agent.run([{ name: 'one' }])).status).toBe('completed');
  expect((await agent.resize('small-1x')).status).toBe('active');
  await Promise.all(site.servers.map((server) => server.stop().then(() => server.start())));
  expect((await agent.resize('micro')).status).toBe('active');

  await redis.start();
  const jobEvents = async () => {
    await agent.call('updateEnvironment', { body: { concurrency: 1 + Math.floor(Math.random() * 1000) } });
    return (await redisCommand(redis.url, 'XRANGE', `${api().env.BERTHAGE_REDIS_PREFIX}:jobs:events`, '-', '+')).flat(
      2,
    );
  };
  expect(await until(jobEvents, (events) => events.includes('completed'))).toContain('reconcile-environment');
});

const secondController = async (env = {}) =>
  new ServerProcess({
    ...site.controller,
    port: await freePort(),
    dataDir: join(site.folder, 'second'),
    env: { ...site.controller.env, ...env },
  });

test('a second controller is refused, and the first carries on', async () => {
  const second = await secondController();
  onTestFinished(() => second.kill());
  await expect(second.start()).rejects.toThrow(/exited with 1:\nAnother controller is active on this database/);
  const { agent } = await deployedAgent(site);
  expect((await agent.run([{ name: 'step' }])).status).toBe('completed');
});

test('two controllers that recover one dead worker re-queue and charge its run once', async () => {
  const { agent, world } = await deployedAgent(site);
  const runId = await agent.submit([{ name: 'cut', gate: 'go' }]);
  const [{ workerId }] = await world.reached('cut');
  // Both believe that they hold the controllers' lock, as they can for a moment after one was frozen.
  await site.sql('CREATE FUNCTION public.pg_try_advisory_lock(bigint) RETURNS boolean RETURN true');
  const second = await secondController({
    PGOPTIONS: '-c search_path=public,pg_catalog',
    // One queue would hand the job to only one of them.
    BERTHAGE_REDIS_PREFIX: 'second',
  });
  site.servers.push(second);
  await second.start();

  // Recovery locks the project first. Both controllers are made to wait there, and are let go together.
  const lock = new pg.Client(site.databaseUrl);
  await lock.connect();
  await lock.query(`BEGIN; SELECT FROM projects WHERE id = '${agent.projectId}' FOR UPDATE`);
  await agent.signal({ workerId });
  const waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%FROM projects%'";
  await until(
    () => site.sql(waiting),
    (rows) => rows.length >= 4,
  );
  await lock.end();

  await world.reached('cut', 2);
  world.open('go');
  const run = await agent.ended(runId);
  expect([run.attempts.length, charges(run), world.effects.length]).toEqual([2, 1, 2]);
  expect(await site.sql('SELECT oom_kills + other_deaths AS deaths FROM runs WHERE id = $1', [runId])).toEqual([
    { deaths: 1 },
  ]);
});
