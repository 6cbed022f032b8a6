import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import pg from 'pg';
import { afterAll, describe, expect, test } from 'vitest';
import { onTestFinished } from '../support/current-test';
import { charges, deployedAgent, endReasons, host, http, isAlive, useInstallation } from '../support/fixtures';
import { testsInStep } from '../support/in-step';
import { scriptedWorkers } from '../support/scripted-worker';
import { ServerProcess } from '../support/server-process';
import { redisCommand } from '../support/services/services';
import { UnreliableProxy } from '../support/unreliable-proxy';
import { freePort, times, until } from '../support/wait';
import { receiver } from '../support/webhook-receiver';

// The server's default. A shorter one would lose healthy workers on a busy machine.
const LEASE_MS = 15_000;
let proxy;

const site = useInstallation({
  roles: ['api', 'controller'],
  ownPostgres: true,
  ownRedis: true,
  env: { BERTHAGE_LEASE_MS: String(LEASE_MS), BERTHAGE_ALLOW_INTERNAL_ADDRESSES: '127.0.0.1' },
  workerApiUrl: async ([url]) => (proxy = await UnreliableProxy.start(url)).url,
});
afterAll(() => proxy?.close());
const api = () => site.apis[0];

describe('a killed controller', () => {
  const testInStep = testsInStep();

  testInStep('has a successor that adopts the same workers, whose runs never noticed', async (together) => {
    const { agent, world } = await deployedAgent(site, { minReplicas: 2, maxReplicas: 2 });
    const before = await agent.settlesAt(2);
    const runId = await agent.submit([{ name: 'speak', gate: 'go', does: 'print', amount: 'said with no controller' }]);
    await world.reached('speak');
    await together(() => site.controller.kill());
    world.open('go');
    expect(endReasons(await agent.ended(runId))).toEqual(['finished']);

    await together(() => site.controller.start());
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

  testInStep('has a successor that removes a worker whose row has ended', async (together) => {
    const { agent } = await deployedAgent(site);
    const [{ id, pid }] = await agent.settlesAt(1);
    await together(() => site.controller.kill());
    process.kill(pid, 'SIGSTOP');
    const exit = { verdict: 'lost', evidence: 'by the test', exitCode: null, signal: null, lastLogLines: [] };
    await site.sql("UPDATE workers SET status = 'exited', exited_at = now(), exit = $2 WHERE id = $1", [id, exit]);
    await together(() => site.controller.start());
    await until(() => !isAlive(pid));
    expect((await agent.settlesAt(1))[0].id).not.toBe(id);
  });

  testInStep(
    'has a successor that sends the event that it was sending, and one from while it was down',
    async (together) => {
      const { agent, worker } = await scriptedWorkers(site);
      const hook = await receiver(agent, {
        events: ['run.failed'],
        answer: (response, number) => number > 1 && response.end(),
      });
      const failRun = async () => {
        const runId = await agent.submit([]);
        await worker.write((await worker.take()).token, [], {
          outcome: 'failed',
          code: 'WORKFLOW_ERROR',
          message: 'no',
        });
        return runId;
      };
      const beingSent = await failRun();
      const [first] = await hook.got(1);
      await together(() => site.controller.kill());
      const whileDown = await failRun();
      await together(() => site.controller.start());

      const eventsOf = (runId) => hook.received.filter(({ data }) => data.runId === runId);
      await hook.got(3);
      expect([eventsOf(beingSent), eventsOf(whileDown).length]).toEqual([[first, first], 1]);
      await hook.settled();
      const { items } = await agent.call('listWebhookDeliveries', { webhookId: hook.id });
      expect(items.find(({ id }) => id === first.id)).toMatchObject({ status: 'delivered' });
    },
  );

  testInStep(
    'has a successor that purges an environment a day after it was deleted, which took force for its unfinished runs',
    async (together) => {
      const { agent, world } = await deployedAgent(site, { drainGraceMs: 0 });
      const runId = await agent.submit([{ name: 'stuck', gate: 'never' }]);
      await world.reached('stuck');
      expect((await agent.refusal('deleteEnvironment')).code).toBe('IN_USE');
      expect((await agent.cli('env delete production --force --yes')).code).toBe(0);
      expect((await agent.get(runId)).status).toBe('cancelled');
      expect((await agent.call('createEnvironment', { body: { name: 'production' } })).status).toBe('not_deployed');

      await agent.call('deleteProject');
      const rowsIn = (table, where = 'project_id = $1') =>
        site.sql(`SELECT FROM ${table} WHERE ${where}`, [agent.projectId]);
      await until(
        () => rowsIn('workers', 'project_id = $1 AND runs_at_exit IS NULL'),
        (rows) => rows.length === 0,
      );
      for (const table of ['projects', 'environments'])
        await site.sql(`UPDATE ${table} SET deleted_at = deleted_at - interval '25 hours'`);
      await together(() => site.controller.kill());
      await together(() => site.controller.start());
      await until(
        () => rowsIn('projects', 'id = $1'),
        (rows) => rows.length === 0,
      );
      expect(await Promise.all(['runs', 'workers', 'artifacts'].map((table) => rowsIn(table)))).toEqual([[], [], []]);
      expect(await site.sql('SELECT FROM steps WHERE run_id = $1', [runId])).toEqual([]);
    },
  );

  // With no cgroup, nothing enforces the limit while the controller is down.
  if (host.hasCgroups) {
    testInStep(
      'has successors that fail a hog after exactly three kills, though none saw one and Redis was flushed',
      async (together) => {
        const { agent, world } = await deployedAgent(site);
        const runId = await agent.submit([{ name: 'hog', gate: 'go', does: 'leak', amount: 400 }]);
        for (let kill = 1; kill <= 3; kill++) {
          const { workerId } = (await world.reached('hog', kill)).at(-1);
          const pid = await agent.signal({ workerId }, 0);
          await together(() => site.controller.kill());
          world.open('go');
          world.openGates.clear();
          await until(() => !isAlive(pid));
          await redisCommand(site.redis.url, 'FLUSHALL');
          await together(() => site.controller.start());
        }
        const run = await agent.ended(runId);
        expect([run.error.code, endReasons(run), world.effects.length]).toEqual([
          'WORKER_OOM_KILLED',
          ['oom', 'oom', 'oom'],
          3,
        ]);
      },
    );
  }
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

test.concurrent(
  'a worker frozen past its lease is lost: another finishes its run, and its own writes are refused',
  async () => {
    const { agent, world } = await deployedAgent(site);
    const writes = [];
    proxy.onExchange = (exchange) =>
      exchange.path.endsWith('record') && exchange.body.includes('"read"') && writes.push(exchange);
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
  },
);

test.concurrent('a step that never yields keeps its lease', async () => {
  const { agent } = await deployedAgent(site);
  expect(
    endReasons(await agent.run([{ name: 'blocks', does: 'shell', amount: `sleep ${(1.5 * LEASE_MS) / 1000}` }])),
  ).toEqual(['finished']);
});

test.each([
  ['the api', () => api().kill(), () => api().start()],
  ['PostgreSQL', () => site.postgres.stop(), () => site.postgres.start()],
])('with %s away for two leases, live workers keep their 20 runs and deliver', async (_, stop, start) => {
  const { agent, world } = await deployedAgent(site, { concurrency: 20 });
  const runIds = await Promise.all(
    times(20, () => agent.submit([{ name: 'pay', gate: 'go', policy: 'default' }, { name: 'after' }])),
  );
  await world.reached('pay', 20);
  await stop();
  world.open('go');
  // This waits for nothing: how long the outage lasts is what is being tested.
  await pause(2 * LEASE_MS);
  await start();
  expect((await agent.allEnded(runIds)).map((run) => [run.status, ...endReasons(run)])).toEqual(
    times(20, () => ['completed', 'finished']),
  );
  expect(world.effects).toHaveLength(40);
});

test('without PostgreSQL a request gets 503 and a time to come back, and health says so', async () => {
  await site.postgres.stop();
  onTestFinished(() => site.postgres.start());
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
  await site.postgres.stop();
  const { body: run } = await answer.finally(() => site.postgres.start());
  expect(run).toMatchObject({ id: runId, endedAt: null });
  world.open('go');
  await until(
    () => agent.get(runId).catch(() => undefined),
    (stored) => stored?.status === 'completed',
  );
});

test('with the database stalled, runs past capacity are refused at once, and every accepted one is stored', async () => {
  const { agent } = await scriptedWorkers(site);
  const locker = new pg.Client(site.databaseUrl);
  await locker.connect();
  await locker.query('BEGIN; LOCK TABLE audit_entries');
  const refusals = [];
  const submit = () => agent.submit([]).catch((error) => void refusals.push(error.problem));
  const answers = times(300, submit);
  await until(() => (answers.push(submit()), refusals.length > 0)).finally(() => locker.end());

  const accepted = (await Promise.all(answers)).filter(Boolean);
  expect(new Set(refusals.map(({ status, code }) => `${status} ${code}`))).toEqual(new Set(['503 UNAVAILABLE']));
  const stored = await site.sql('SELECT id FROM runs WHERE project_id = $1', [agent.projectId]);
  expect(stored.map(({ id }) => id).toSorted()).toEqual(accepted.toSorted());
});

test('with Redis stopped, servers boot and a run and a resize finish; when it is back, jobs go through it again', async () => {
  const { agent } = await deployedAgent(site);
  await site.redis.stop();
  onTestFinished(() => site.redis.start());
  expect((await agent.run([{ name: 'one' }])).status).toBe('completed');
  expect((await agent.resize('small-1x')).status).toBe('active');
  await Promise.all(site.servers.map((server) => server.stop().then(() => server.start())));
  expect((await agent.resize('micro')).status).toBe('active');

  await site.redis.start();
  const jobEvents = async () => {
    await agent.call('updateEnvironment', { body: { concurrency: 1 + Math.floor(Math.random() * 1000) } });
    return (
      await redisCommand(site.redis.url, 'XRANGE', `${api().env.BERTHAGE_REDIS_PREFIX}:jobs:events`, '-', '+')
    ).flat(2);
  };
  // A job of another kind, such as the recovery of a replaced worker, may be the first to complete.
  expect(
    await until(jobEvents, (events) => events.includes('reconcile-environment') && events.includes('completed')),
  ).toContain('completed');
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
  await expect(second.start()).rejects.toThrow(/exited with 1:.*\nAnother controller is active on this database/s);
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

  // Recovery locks the project first. Each controller's jobs take turns to wait there, and are let go together.
  const lock = new pg.Client(site.databaseUrl);
  await lock.connect();
  onTestFinished(() => lock.end());
  await lock.query(`BEGIN; SELECT FROM projects WHERE id = '${agent.projectId}' FOR UPDATE`);
  await agent.signal({ workerId });
  const waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%FROM projects%'";
  await until(
    () => site.sql(waiting),
    (rows) => rows.length >= 2,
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
