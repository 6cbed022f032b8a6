import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import pg from 'pg';
import supertest from 'supertest';
import { describe, expect, test } from 'vitest';
import { onTestFinished } from '../support/current-test';
import { deployedAgent, endReasons, http, newAgent, useInstallation } from '../support/fixtures';
import { tokenOf, unique } from '../support/installation';
import { times, until } from '../support/wait';
import { expectTrace, logLines, readiness, scrape, steadyLoad, useCollector } from './support';

const METRICS_TOKEN = `metrics-${unique()}`;
const DATABASE_PASSWORD = `database-${unique()}`;

const { exported, env: tracing } = await useCollector();

const site = useInstallation(() => {
  const spy = join(site.folder, 'note-modules.cjs');
  writeFileSync(
    spy,
    `process.on('exit', () => require('fs').writeFileSync(__dirname + '/modules-' + process.pid, Object.keys(require.cache).join()));`,
  );
  return {
    roles: ['api', 'api', 'controller'],
    ownRedis: true,
    env: () => ({
      DATABASE_URL: site.databaseUrl.replace('postgres@', `postgres:${DATABASE_PASSWORD}@`),
      ...tracing,
      NODE_OPTIONS: `--require ${spy}`,
    }),
  };
});

const isReady = (server, state = '200 consumed') =>
  until(
    () => readiness(server),
    (seen) => seen.startsWith(state),
  );

test('the log has a line with the request id for a change, and none for runs, reads or workers', async () => {
  const { agent } = await deployedAgent(site);
  const change = async () => {
    const { headers } = await http(site).patch(agent.path).send({ concurrency: 5 }).expect(200);
    const isIt = ({ requestId }) => requestId === headers['x-request-id'];
    return (await until(() => logLines(site.apis[0]).findIndex(isIt) + 1)) - 1;
  };
  const first = await change();
  await Promise.all(times(10, () => agent.run([{ name: 'one' }])));
  expect(await change()).toBe(first + 1);
  expect(logLines(site.apis[0])[first]).toMatchObject({
    level: 'info',
    route: 'PATCH /v1/projects/:projectId/environments/:environment',
    status: 200,
    address: '127.0.0.1',
  });
});

test('/metrics counts runs, kills, rollouts and quota alike in every process, and names no tenant', async () => {
  const shows = (server, figures) =>
    until(
      () => scrape(server),
      (seen) => Object.entries(figures).every(([name, figure]) => seen[name] === figure),
    );
  const before = await shows(site.controller, {
    'berthage_runs_ended_total{status="completed"}': 10,
    'berthage_worker_exits_total{verdict="planned"}': 1,
  });
  const { agent, world } = await deployedAgent(site, { quota: { cpuMillis: 500, memoryMib: 4096 } });
  await agent.run([{ name: 'fail', does: 'throw', amount: 'no' }]);
  const survivor = await agent.submit([{ name: 'wait', gate: 'go' }]);
  await agent.signal((await world.reached('wait'))[0], 'SIGABRT');
  await world.reached('wait', 2);
  await agent.call('cancelRun', { runId: await agent.submit([{ name: 'never', gate: 'never' }]) });
  expect((await agent.refusal('setEnvironmentSize', { body: { size: 'small-1x' } })).code).toBe('QUOTA_EXCEEDED');
  await shows(site.apis[0], {
    'berthage_runs{status="running"}': 1,
    'berthage_process_problems_total{code="QUOTA_EXCEEDED"}': 1,
  });
  world.open('go');
  await agent.ended(survivor);

  const { used } = await agent.call('getQuota');
  for (const server of site.servers) {
    await shows(server, {
      'berthage_runs{status="running"}': 0,
      'berthage_runs_ended_total{status="completed"}': 11,
      'berthage_runs_ended_total{status="failed"}': 1,
      'berthage_runs_ended_total{status="cancelled"}': 1,
      'berthage_run_failures_total{code="WORKFLOW_ERROR"}': 1,
      'berthage_workers{status="ready"}': 1,
      'berthage_worker_exits_total{verdict="crashed"}': 1,
      'berthage_worker_exits_total{verdict="oom"}': 0,
      'berthage_rollouts_ended_total{status="active"}': before['berthage_rollouts_ended_total{status="active"}'] + 1,
      berthage_projects_near_quota: 1,
      berthage_quota_cpu_cores: 0.5,
      berthage_quota_used_cpu_cores: used.cpuMillis / 1000,
      berthage_quota_used_memory_bytes: used.memoryMib * 2 ** 20,
    });
  }
  // A histogram's series appear as they are first measured.
  const fixed = (samples) => Object.keys(samples).filter((name) => !name.includes('_duration_'));
  expect(fixed(await scrape(site.controller))).toEqual(fixed(before));
  expect(Object.keys(await scrape(site.apis[0])).join()).not.toMatch(/default|production|script|p-[0-9a-f]|(prj|env)_/);
});

test("a trace goes from the caller's traceparent through the request to the controller's job", () =>
  expectTrace(site, exported));

describe('readiness', () => {
  test('of a controller fails while the queue delivers nothing', async () => {
    await isReady(site.controller);
    await site.redis.stop();
    await isReady(site.controller, '503 No job comes through the queue');
    await isReady(site.apis[0], '200 swept');
    await site.redis.start();
    await isReady(site.controller);
  });

  test('of a controller fails while its jobs hang, which the api role reports and outlasts', async () => {
    const blocker = new pg.Client(site.databaseUrl);
    await blocker.connect();
    onTestFinished(() => blocker.end());
    await blocker.query('BEGIN; SELECT FROM job_pulse FOR UPDATE');
    await isReady(site.controller, '503 This process has finished no job');
    await isReady(site.apis[0], '200 stalled');
    await until(
      () => scrape(site.apis[1]),
      (seen) => seen.berthage_job_lag_seconds > 3 && seen['berthage_job_flow{state="stalled"}'] === 1,
    );
    await blocker.query('ROLLBACK');
    await isReady(site.controller);
  });
});

test('a rolling restart of two API processes and the controller under load fails no run', async () => {
  const { agent, world } = await deployedAgent(site, { minReplicas: 2, maxReplicas: 2 });
  const workers = (await agent.settlesAt(2)).map(({ id }) => id);
  const spanning = await agent.submit([{ name: 'long', policy: 'default', gate: 'restarted' }]);

  // As a load balancer and a client would between them: each request goes to the next process, and again if it cannot connect.
  let turn = 0;
  const accepted = [];
  const input = { world: world.url, moves: [{ name: 'step' }, { name: 'unsafe', policy: 'default' }] };
  const load = steadyLoad(4, async () => {
    const headers = { authorization: `Bearer ${site.token}`, 'content-type': 'application/json' };
    const options = { method: 'POST', headers: { ...headers, 'idempotency-key': unique() } };
    const answer = await until(() =>
      fetch(`${site.apis[turn++ % 2].url}${agent.path}/runs?wait=30`, {
        ...options,
        body: JSON.stringify({ workflow: 'script', input }),
      }).catch(() => undefined),
    );
    expect([200, 202]).toContain(answer.status);
    accepted.push((await answer.json()).id);
  });
  onTestFinished(() => load.stop());

  // The tests below use these.
  const changes = [
    { BERTHAGE_LOG_LEVEL: 'debug', BERTHAGE_METRICS_TOKEN: METRICS_TOKEN, BERTHAGE_SHUTDOWN_DELAY_MS: '600000' },
    { OTEL_EXPORTER_OTLP_ENDPOINT: '' },
    { BERTHAGE_LOG_LEVEL: 'debug', OTEL_EXPORTER_OTLP_PROTOCOL: '' },
  ];
  const serves = (count, from = load.done) => until(() => load.done >= from + count);
  for (const [at, server] of site.servers.entries()) {
    await serves(20);
    await server.stop();
    expect(server.child.exitCode).toBe(0);
    await serves(20);
    server.env = { ...server.env, ...changes[at] };
    await server.start();
    await isReady(server, '200');
  }
  await serves(20);
  await load.stop();
  world.open('restarted');

  expect(endReasons(await agent.ended(spanning))).toEqual(['finished']);
  const outcomes = () =>
    site.sql('SELECT status, attempt, count(*)::int FROM runs WHERE project_id = $1 GROUP BY 1, 2', [agent.projectId]);
  expect(await until(outcomes, (rows) => rows.every(({ status }) => !['queued', 'running'].includes(status)))).toEqual([
    { status: 'completed', attempt: 1, count: accepted.length + 1 },
  ]);
  for (const name of ['step', 'unsafe'])
    expect(
      world
        .of(name)
        .map(({ runId }) => runId)
        .sort(),
    ).toEqual(accepted.toSorted());
  expect((await agent.workers()).map(({ id }) => id)).toEqual(workers);
});

describe('after that restart', () => {
  test('/metrics wants its token', async () => {
    await http(site).get('/metrics').expect(401);
    expect(await scrape(site.apis[0], METRICS_TOKEN)).toMatchObject({ berthage_process_database_up: 1 });
  });

  test('spans go out as protobuf by default', async () => {
    await newAgent(site, { concurrency: 5 });
    await until(() =>
      exported.some(({ type, text }) => type === 'application/x-protobuf' && text.includes('reconcile-environment')),
    );
  });

  test('no log line at debug, and no span, holds a secret', async () => {
    const { agent } = await deployedAgent(site);
    const value = `secret-${unique()}`;
    await agent.call('setProjectSecret', { name: 'API_KEY', body: { value } });
    const member = await site.addMember('default', 'viewer');
    const link = tokenOf((await member.client.call('createSignInLink')).url);
    const { headers } = await supertest(site.url).post('/v1/auth/sign-in-by-link').send({ token: link }).expect(200);
    const cookie = headers['set-cookie'][0].split(';')[0];
    await supertest(site.url).get(`/v1/me?token=${link}`).set({ cookie });

    // A failure whose error quotes a token and the database's password.
    await site.sql(`
      CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no ${member.token} ${DATABASE_PASSWORD}'; END $$;
      CREATE TRIGGER refuse BEFORE UPDATE ON users EXECUTE FUNCTION refuse()`);
    const { body } = await http(site).patch('/v1/me').send({ name: 'x' }).expect(500);
    await site.sql('DROP FUNCTION refuse CASCADE');
    const [api] = site.apis;
    const failure = await until(() => logLines(api).find((line) => line.err && line.requestId === body.requestId));
    expect(failure.err.message).toContain('no bth_pk_[redacted] [redacted]');
    await until(() => exported.some(({ text }) => text.includes(body.requestId)));

    const written = [...site.servers.map(({ log }) => log), ...exported.map(({ text }) => text)].join();
    const secrets = [site.token, member.token, member.password, link, cookie.split('=')[1], value, METRICS_TOKEN];
    for (const secret of [...secrets, DATABASE_PASSWORD, api.env.BERTHAGE_SECRET_KEY])
      expect(written.includes(secret), secret).toBe(false);
    expect(written).not.toMatch(/bth_wk_\w/);
    api.log = api.log.replace(`${JSON.stringify(failure)}\n`, '');
  });

  test('a stopping process releases waits and streams, and finishes what is in flight', async () => {
    const { agent, world } = await deployedAgent(site);
    const runId = await agent.submit([{ name: 'wait', gate: 'go' }]);
    const server = site.apis[1];
    const headers = { authorization: `Bearer ${site.token}`, 'content-type': 'application/json' };
    const waiting = fetch(`${server.url}/v1/runs/${runId}?wait=60`, { headers });
    const stream = await fetch(`${server.url}/v1/runs/${runId}/events`, { headers });
    const slow = request(`${server.url}${agent.path}/runs`, {
      method: 'POST',
      headers: { ...headers, expect: '100-continue' },
    });
    await once(slow, 'continue');

    const stopped = server.stop();
    expect(await (await waiting).json()).toMatchObject({ id: runId, endedAt: null });
    expect(await stream.text()).toContain('event: run');

    const [answer] = await once(slow.end(JSON.stringify({ workflow: 'echo', input: 'late' })), 'response');
    expect((await agent.ended((await json(answer)).id)).output).toBe('late');
    await stopped;
    expect(server.child.exitCode).toBe(0);
    world.open('go');
  });

  test('with a delay it fails readiness and serves on, until a second signal', async () => {
    const [server] = site.apis;
    server.child.kill('SIGTERM');
    await isReady(server, '503 This process is stopping');
    const meanwhile = await fetch(`${server.url}/v1/me`, { headers: { authorization: `Bearer ${site.token}` } });
    expect([meanwhile.status, meanwhile.headers.get('connection')]).toEqual([200, 'close']);
    // Signals that come close together count as one.
    await until(() => !server.child.kill('SIGTERM'));
  });

  test('OpenTelemetry is loaded only where it is configured', () => {
    const loaded = ({ child }) =>
      readFileSync(join(site.folder, `modules-${child.pid}`), 'utf8').includes('@opentelemetry');
    expect(site.apis.map(loaded)).toEqual([true, false]);
  });
});
