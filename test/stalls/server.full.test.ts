import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { logLines, readiness, scrape } from '../operations/support';
import { version } from '../support/agent';
import { archive, MANIFEST } from '../support/archives';
import { onTestFinished } from '../support/current-test';
import { deployedAgent, endReasons, http, newAgent, useInstallation } from '../support/fixtures';
import { scriptedWorkers } from '../support/scripted-worker';
import { ServerProcess } from '../support/server-process';
import { canStartStandby, sql, startPostgres } from '../support/services/services';
import { TcpProxy } from '../support/tcp-proxy';
import { freePort, times, until } from '../support/wait';
import { receiver } from '../support/webhook-receiver';
import { holdLocks, submitWithKey, tracked } from './support';

let primary, address;
afterAll(() => (address?.close(), primary?.dispose()));
const site = useInstallation(async () => {
  primary = await startPostgres();
  address = await TcpProxy.start(primary.url);
  const env = {
    BERTHAGE_DATABASE_SILENCE_MS: '600',
    BERTHAGE_LOOP_STALL_MS: '1000',
    BERTHAGE_ALLOW_INTERNAL_ADDRESSES: '127.0.0.1',
  };
  return { postgres: address, env };
});

/** The installation's database on this server, past the proxy. */
const databaseOn = ({ url }) => Object.assign(new URL(site.databaseUrl), { port: new URL(url).port }).href;
const becomesReady = (start = '200') =>
  until(
    () => readiness(site),
    (answer) => answer.startsWith(start),
  );

/** Answers with the first outcome that is not a 503, as a client that retries does. */
async function despiteOutage(request) {
  const { answer } = await until(() =>
    request().then(
      (answer) => ({ answer }),
      (error) => (error.problem?.code === 'UNAVAILABLE' ? undefined : Promise.reject(error)),
    ),
  );
  return answer;
}

test('when the open connections go silent, requests get 503, and then runs, timeouts and webhooks go on', async () => {
  const { agent, world } = await deployedAgent(site);
  const hook = await receiver(agent, { events: ['run.failed'] });
  const runId = await agent.submit([{ name: 'pay', policy: 'default', gate: 'go' }, { name: 'after' }]);
  await world.reached('pay');
  const overdueId = await agent.submit([{ name: 'stuck', gate: 'never' }], { timeoutMs: 1000 });

  address.silence();
  world.open('go');
  const submit = async () => (await submitWithKey(agent, { workflow: 'echo', input: 1 })).body;
  // On a slow machine, the server may have replaced its connections before the request arrives.
  const refusal = await until(
    () => (address.silence(), submit()),
    ({ code }) => code,
  );
  expect(refusal).toMatchObject({ status: 503, code: 'UNAVAILABLE' });
  const { id: submittedId } = await until(submit, ({ id }) => id);

  const [run, overdue, submitted] = await despiteOutage(() => agent.allEnded([runId, overdueId, submittedId]));
  expect([run.status, endReasons(run), overdue.error.code, submitted.status]).toEqual([
    'completed',
    ['finished'],
    'TIMED_OUT',
    'completed',
  ]);
  expect([world.of('pay').length, world.of('after').length]).toEqual([1, 1]);
  expect((await hook.got(1))[0].data.runId).toBe(overdueId);
  expect(await site.sql('SELECT FROM runs')).toHaveLength(3);
  await becomesReady();
});

test('a loop that stops making passes shows in readiness, a metric and the log, until it makes one again', async () => {
  const linesOf = (message) =>
    logLines(site.controller).filter(({ msg, loop }) => msg === message && loop === 'Running schedules').length;
  const [stalledBefore, recoveredBefore] = ['has stalled', 'is making passes again'].map((end) =>
    linesOf(`A background loop ${end}`),
  );
  const lock = await holdLocks(databaseOn(primary), 'LOCK TABLE schedules');
  await until(
    () => readiness(site),
    (answer) => /^503 Background work has stalled: .*Running schedules/.test(answer),
  );
  expect((await scrape(site)).berthage_process_stalled_loops).toBeGreaterThan(0);
  await until(() => linesOf('A background loop has stalled') > stalledBefore);

  await lock.release();
  await becomesReady();
  await until(
    () => scrape(site),
    (seen) => seen.berthage_process_stalled_loops === 0,
  );
  await until(() => linesOf('A background loop is making passes again') > recoveredBefore);
});

/** Makes each of these changes keep its connection until `release`, as slow work does. */
async function slowDown(change, key) {
  await site.sql(`
    CREATE FUNCTION slow_${key}() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
    AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(${key}); RETURN NULL; END';
    CREATE TRIGGER slow AFTER ${change} EXECUTE FUNCTION slow_${key}()`);
  return holdLocks(databaseOn(primary), `SELECT pg_advisory_xact_lock(${key})`);
}

test('slow uploads leave connections for requests, and slow requests leave some for heartbeats', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const projects = await Promise.all(times(12, async () => (await newAgent(site, { size: null })).agent));
  const hasBlocked = (lock, count) => until(lock.blocked, (rows) => rows.length === count);

  const bundle = archive(MANIFEST);
  const slowUploads = await slowDown('INSERT ON artifact_chunks', 1);
  const uploads = tracked(
    Promise.all(projects.flatMap((project) => times(2, () => project.call('uploadArtifact', { body: bundle })))),
  );
  await hasBlocked(slowUploads, 2);
  await agent.call('updateEnvironment', { body: { concurrency: 3 } });

  const slowRequests = await slowDown('UPDATE ON environments', 2);
  const change = (project) => despiteOutage(() => project.call('updateEnvironment', { body: { concurrency: 2 } }));
  const requests = tracked(Promise.all(projects.map(change)));
  await hasBlocked(slowRequests, 10);

  const known = { drain: false, concurrency: 1, cancel: [] };
  expect((await worker.client.call('workerHeartbeat', { body: { memoryMib: 1, known } })).concurrency).toBe(3);
  expect([uploads.isSettled, requests.isSettled]).toEqual([false, false]);
  await Promise.all([slowUploads.release(), slowRequests.release()]);
  await Promise.all([uploads, requests]);
});

test('resolving a held run whose code was replaced a day ago leaves the other held runs on that code held', async () => {
  const { agent, world, deployment: old } = await deployedAgent(site);
  const runIds = await Promise.all(times(2, () => agent.submit([{ name: 'pay', policy: 'hold', gate: 'never' }])));
  await agent.signal((await world.reached('pay', 2))[0]);
  for (const runId of runIds) await agent.becomes(runId, 'held');
  await agent.deploy(version({ prefix: 'renamed-' }));
  await site.sql("UPDATE deployments SET ended_at = now() - interval '25 hours' WHERE id = $1", [old.id]);
  await site.sql("UPDATE runs SET created_at = now() - interval '26 hours' WHERE id = ANY($1)", [runIds]);

  await agent.call('resolveStep', { runId: runIds[0], stepId: '0', body: { outcome: 'not_applied' } });
  expect((await agent.ended(runIds[0])).error.code).toBe('ARTIFACT_RETIRED');
  expect((await agent.get(runIds[1])).status).toBe('held');
});

// It ends the installation's server, so it comes last.
test.runIf(await canStartStandby())(
  'a controller whose address points at a standby takes no lock there, and ends when it finds that another took over',
  async () => {
    const standby = await startPostgres({ standbyOf: primary.url });
    onTestFinished(() => standby.dispose());
    const locksOn = (server) =>
      sql(server.url, "SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = 48200001");
    const first = site.controller;

    address.pointAt(standby.url);
    address.cut();
    await until(() => first.log.includes('The database is a standby'));
    expect((await http(site).post('/v1/orgs').send({ slug: 'x' }).expect(503)).body.code).toBe('UNAVAILABLE');
    await becomesReady('503');
    await until(async () => (await locksOn(primary)).length === 0);

    const env = { ...first.env, DATABASE_URL: databaseOn(primary) };
    const second = new ServerProcess({ ...first, port: await freePort(), dataDir: join(site.folder, 'second'), env });
    site.servers.push(second);
    await second.start();
    expect([(await locksOn(primary)).length, (await locksOn(standby)).length]).toEqual([1, 0]);

    // The standby is still up, and would keep any connection that it had been given.
    address.pointAt(primary.url);
    await until(() => first.child.exitCode === 1);
    await until(() => first.log.includes('Another controller took over'));
  },
);
