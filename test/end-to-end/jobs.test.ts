import { Queue } from 'bullmq';
import { describe, expect, test } from 'vitest';
import { DatabaseAddress } from '../../libs/server/platform/src/database/connection';
import { Jobs } from '../../libs/server/platform/src/jobs/jobs';
import { connectRedis } from '../../libs/server/platform/src/jobs/redis';
import { NoTracing } from '../../libs/server/platform/src/tracing/tracing';
import { onTestFinished } from '../support/current-test';
import { deployedAgent, endReasons, useInstallation } from '../support/fixtures';
import { unique } from '../support/installation';
import { redisCommand, sql } from '../support/services/services';
import { times, until } from '../support/wait';

const JOB = 'reconcile-environment';
const HOUR_MS = 3_600_000;

async function emptyQueue(backend) {
  const name = `test_${unique()}`;
  if (backend === 'Redis') return [{ redisUrl: process.env.TEST_REDIS_URL, redisPrefix: name }, undefined];
  await sql(process.env.TEST_DATABASE_URL, `CREATE DATABASE ${name}`);
  const connectionString = process.env.TEST_DATABASE_URL.replace(/postgres$/, name);
  // The embedded database delivers no notification, so this one must not either.
  await sql(
    connectionString,
    `ALTER FUNCTION pg_catalog.pg_notify RENAME TO unused_notify;
     CREATE FUNCTION pg_catalog.pg_notify(text, text) RETURNS void LANGUAGE sql AS ''`,
  );
  return [{}, new DatabaseAddress({ connectionString })];
}

/** A consumer of `queue`. `calls` lists what came through the queue, since a slow machine may also run a job without it. */
function consume(queue, handler = () => undefined) {
  const jobs = new Jobs(...queue, { failure: () => undefined, warn: () => undefined }, new NoTracing());
  const calls = [];
  jobs.handle(JOB, async (id, { isFromQueue, askedAt }) => {
    if (!isFromQueue) return;
    calls.push({ id, askedAt, at: Date.now() });
    await handler(id, calls.length);
  });
  jobs.startConsuming();
  onTestFinished(() => jobs.beforeApplicationShutdown());
  return { jobs, calls, called: (count) => until(() => calls.length >= count) };
}

/** A producer without handlers, like the api role. */
async function produce(queue) {
  const jobs = new Jobs(...queue, { warn: () => undefined }, new NoTracing());
  onTestFinished(() => jobs.beforeApplicationShutdown());
  await until(() => jobs.queue.add('pulse', { id: 'probe' }, { removeOnComplete: true }).catch(() => false));
  return jobs;
}

function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  onTestFinished(open);
  return { open, opened };
}

describe.each(['Redis', 'PostgreSQL'])('the queue on %s', (backend) => {
  test('retries a failed job, after twice as long each time, until it succeeds', async () => {
    const queue = await emptyQueue(backend);
    const api = await produce(queue);
    const { calls, called } = consume(queue, (_id, call) => (call <= 3 ? Promise.reject(new Error('No')) : undefined));
    api.enqueue(JOB, 'a');
    await called(4);
    for (const [retry, backOffMs] of [250, 500, 1000].entries())
      expect(calls[retry + 1].at - calls[retry].at).toBeGreaterThanOrEqual(backOffMs - 5);
  });

  test('runs a new job at once though its id is delayed, and keeps only the latest delay', async () => {
    const queue = await emptyQueue(backend);
    const api = await produce(queue);
    const { calls, called } = consume(queue);
    api.enqueueAt(JOB, 'a', Date.now() + HOUR_MS);
    api.enqueue(JOB, 'a');
    await called(1);
    api.enqueue(JOB, 'a');
    await called(2);

    const dueAt = Date.now() + 200;
    api.enqueueAt(JOB, 'a', dueAt);
    await called(3);
    expect(calls[2].at).toBeGreaterThanOrEqual(dueAt);
  });

  test('merges the jobs of a busy id into one more, and lets other ids past it', async () => {
    const queue = await emptyQueue(backend);
    const api = await produce(queue);
    const { calls, called } = consume(queue, (id) => (id === 'busy' ? opened : undefined));
    const { open, opened } = gate();
    api.enqueue(JOB, 'busy');
    await called(1);
    times(20, () => api.enqueue(JOB, 'busy'));
    api.enqueue(JOB, 'quiet');
    await called(2);
    open();
    await called(3);
    expect(calls.slice(0, 3).map(({ id }) => id)).toEqual(['busy', 'quiet', 'busy']);
  });

  test('lets a new controller take over a job that its predecessor never finished', async () => {
    const queue = await emptyQueue(backend);
    const api = await produce(queue);
    const predecessor = consume(queue, () => opened);
    const { opened } = gate();
    // With all its slots taken, the predecessor fetches nothing more.
    const ids = times(6, (at) => `env-${at}`);
    for (const id of ids) api.enqueue(JOB, id);
    await predecessor.called(ids.length);

    const { calls, called } = consume(queue);
    await called(ids.length);
    expect(calls.map(({ id }) => id).sort()).toEqual(ids);
  });
});

test('a job from a 0.1.0 server is retried too, and the next one does not wait for that retry', async () => {
  const queue = await emptyQueue('Redis');
  const connection = connectRedis(queue[0].redisUrl);
  onTestFinished(() => connection.disconnect());
  const old = new Queue('jobs', { connection, prefix: queue[0].redisPrefix });
  const deduplication = { id: `${JOB}-a`, keepLastIfActive: true };
  const add = () => old.add(JOB, { id: 'a' }, { deduplication, removeOnComplete: true, removeOnFail: true });
  const { calls } = consume(queue, () => Promise.reject(new Error('No')));
  await add();

  const [retry] = await until(
    () => old.getDelayed(),
    ([job]) => job?.attemptsMade > 0,
  );
  const { timestamp } = await add();
  await until(() => calls.some(({ askedAt }) => askedAt === timestamp));
  expect(await old.getJob(retry.id)).toBeDefined();
});

async function survivesAKill({ agent, world }) {
  const runId = await agent.submit([{ name: 'cut', gate: 'go' }]);
  await agent.signal((await world.reached('cut'))[0]);
  await world.reached('cut', 2);
  world.open('go');
  const run = await agent.ended(runId);
  expect([run.status, endReasons(run).length]).toEqual(['completed', 2]);
}

describe('a server whose sweep never comes', () => {
  const env = { BERTHAGE_SWEEP_EVERY_MS: String(HOUR_MS), BERTHAGE_SCALE_DOWN_AFTER_MS: '1000' };
  const site = useInstallation({ ownRedis: true, env: { ...env, BERTHAGE_CANCEL_GRACE_MS: '300' } });

  test('recovers a kill and finishes a rollout', async () => {
    const deployed = await deployedAgent(site);
    await survivesAKill(deployed);
    expect((await deployed.agent.resize('small-1x')).status).toBe('active');
    await deployed.agent.settlesAt(1);
  });

  test('scales up for a burst of runs, and ends the idle workers when their time has come', async () => {
    const { agent, world } = await deployedAgent(site, { minReplicas: 0, maxReplicas: 2, concurrency: 1 });
    const runIds = await Promise.all(times(2, () => agent.submit([{ name: 'hold', gate: 'go' }])));
    await world.reached('hold', 2);
    world.open('go');
    await agent.allEnded(runIds);
    expect(await agent.settlesAt(0)).toEqual([]);
  });

  test('replaces a worker that holds on to a cancelled run, once its graces are over', async () => {
    const { agent, world } = await deployedAgent(site, { drainGraceMs: 300, unsafeDrainGraceMs: 300 });
    const runId = await agent.submit([{ name: 'stuck', does: 'spin' }]);
    const [{ workerId }] = await world.reached('stuck');
    await agent.call('cancelRun', { runId });
    await until(async () => (await agent.workers('exited')).some(({ id }) => id === workerId));
    expect((await agent.settlesAt(1))[0].id).not.toBe(workerId);
  });

  test('does without Redis while it is frozen or stopped, and goes back to it', async () => {
    const deployed = await deployedAgent(site);
    await redisCommand(site.redis.url, 'CLIENT', 'PAUSE', HOUR_MS, 'ALL');
    await survivesAKill(deployed);
    await site.redis.stop();
    expect((await deployed.agent.resize('small-1x')).status).toBe('active');

    await site.redis.start();
    const events = `${site.controller.env.BERTHAGE_REDIS_PREFIX}:jobs:events`;
    await until(async () =>
      (await redisCommand(site.redis.url, 'XRANGE', events, '-', '+')).flat(2).includes('completed'),
    );
  });
});

describe('a server that has the sweep', () => {
  const site = useInstallation({ ownRedis: true, env: { BERTHAGE_SWEEP_EVERY_MS: '500' } });

  test('finds a change whose job was lost, and recovers a kill while Redis is away', async () => {
    const deployed = await deployedAgent(site, { minReplicas: 1, maxReplicas: 2 });
    await redisCommand(site.redis.url, 'FLUSHALL');
    await site.sql('UPDATE environments SET min_replicas = max_replicas WHERE project_id = $1', [
      deployed.agent.projectId,
    ]);
    await deployed.agent.settlesAt(2);
    await site.redis.stop();
    await survivesAKill(deployed);
  });
});
