import pg from 'pg';
import { expect, test } from 'vitest';
import { version } from '../support/agent';
import { makeCertificate } from '../support/certificate';
import { BIN } from '../support/cli';
import { onTestFinished } from '../support/current-test';
import { customerAgent, dev } from '../support/customer-hosted';
import { agentWithStartControl, fixEnded } from '../support/fix';
import { deployedAgent, newAgent, useInstallation } from '../support/fixtures';
import { loopbackServer } from '../support/loopback-server';
import { does } from '../support/moves';
import { withRunOnOldCode } from '../support/old-code';
import { runProgram } from '../support/own-workers';
import { scriptedWorkers } from '../support/scripted-worker';
import { ServerProcess } from '../support/server-process';
import { serverlessAgent } from '../support/serverless';
import { freePort, times, until } from '../support/wait';

const site = useInstallation(() => ({
  env: {
    BERTHAGE_SCALE_DOWN_AFTER_MS: '500',
    // Lanes never take turns here, so only the rollout itself can move a side worker.
    BERTHAGE_PLACE_WAIT_MS: '3600000',
    BERTHAGE_ALLOW_INTERNAL_ADDRESSES: '127.0.0.1',
    NODE_EXTRA_CA_CERTS: makeCertificate(site.folder),
  },
}));

const APPROVAL = { waitFor: 'approval' };

/** Waiting runs with no journal, as `startAt` makes them. */
function insertWaitingRuns({ projectId }, count, wakeAt) {
  return site.sql(
    `INSERT INTO runs (id, project_id, environment_id, workflow, status, waiting_for, resume_at, wake_at, timeout_ms, deadline_at, created_by)
     SELECT 'run_0' || md5(e.id || n), e.project_id, e.id, 'echo', 'waiting', 'time', $3::timestamptz, $3, 1, '9999-01-01', 'key_1'
     FROM environments e, generate_series(1, $2::int) n WHERE e.project_id = $1 AND e.name = 'production'`,
    [projectId, count, wakeAt],
  );
}

test('a run waits through three deploys, a resize and a restart of the server, and finishes on the code it began on', async () => {
  const { agent, deployment } = await deployedAgent(site, { minReplicas: 0 });
  const runId = await agent.submit([
    { name: 'first' },
    APPROVAL,
    { child: [{ name: 'inner' }] },
    { name: 'last', gate: 'go' },
  ]);
  await agent.becomes(runId, 'waiting');
  await agent.settlesAt(0);
  const second = await agent.deploy(version({ prefix: 'second-' }));
  const retired = await agent.submit([APPROVAL]);
  await agent.becomes(retired, 'waiting');
  for (const prefix of ['third-', 'fourth-']) expect((await agent.deploy(version({ prefix }))).status).toBe('active');
  expect((await agent.resize('small-1x')).status).toBe('active');

  // All of that was a week ago, which is far beyond the 24 hours of old code.
  await site.controller.kill();
  const earlier = (...columns) => columns.map((column) => `${column} = ${column} - interval '7 days'`).join();
  await site.sql(`UPDATE deployments SET ${earlier('created_at', 'activated_at', 'ended_at')}`);
  await site.sql(`UPDATE runs SET ${earlier('created_at', 'waiting_since')}`);
  await site.controller.start();

  expect((await agent.call('retireDeployment', { deploymentId: second.id })).failedRuns).toBe(1);
  expect((await agent.get(retired)).error.code).toBe('ARTIFACT_RETIRED');
  await agent.call('signalRun', { runId, body: { name: 'approval', value: 'yes' } });
  await agent.world.reached('last');
  agent.world.open('go');
  const run = await agent.ended(runId);
  expect(run).toMatchObject({ status: 'completed', output: [1, 'yes', [2], 3] });
  const steps = await agent.steps(runId);
  expect(steps.at(-1).name).toBe('last');
  const attempts = [...run.attempts, ...(await agent.get(steps[2].childRunId)).attempts];
  expect(new Set(attempts.map(({ artifactId }) => artifactId))).toEqual(new Set([deployment.artifactId]));
  expect(run.attempts.at(-1).size.name).toBe('small-1x');
});

test.concurrent(
  'a rollback goes through within the drain graces while a run on older code is inside a long step',
  async () => {
    const { agent, world, runId, old } = await withRunOnOldCode(site);
    const side = (await agent.workers()).find(({ role }) => role === 'side');
    const body = { drainGraceMs: 3000, unsafeDrainGraceMs: 3000 };
    const { id: deploymentId } = await agent.call('rollBack', { body });
    await until(
      () => site.cli(['deploy', 'status', deploymentId]),
      ({ stdout }) => stdout.includes(`Waiting for: the side worker ${side.id}`),
    );
    expect(await agent.rollout(deploymentId)).toMatchObject({
      status: 'active',
      artifactId: old.artifactId,
      waitingFor: null,
    });

    expect((await agent.get(runId)).endedAt).toBeNull();
    world.open('go');
    const run = await agent.ended(runId);
    expect(run.status).toBe('completed');
    expect(run.attempts.filter(({ charged }) => charged)).toEqual([]);
  },
);

test.concurrent(
  'a serverless run sleeps, takes a signal and has children, with no call open while it waits',
  async () => {
    const { agent, start } = await serverlessAgent(site);
    await start();
    const runId = await agent.submit([{ name: 'nap', sleep: 1 }, APPROVAL, { fanOut: 2 }]);
    await until(
      () => agent.get(runId),
      ({ waitingFor }) => waitingFor === 'signal',
    );
    await agent.settlesAt(0);
    await agent.call('signalRun', { runId, body: { name: 'approval', value: 7 } });
    expect((await agent.ended(runId)).output).toEqual([null, 7, [0, 1]]);
  },
);

test.concurrent(
  'a customer’s run leaves one worker to wait, and wakes on the code that "dev" has by then',
  async () => {
    const { agent, world, folder, start } = await customerAgent(site);
    const first = start();
    const runId = await agent.submit([
      { name: 'before' },
      APPROVAL,
      { sleep: 1, name: 'nap' },
      { child: [{ name: 'inner' }] },
    ]);
    await agent.becomes(runId, 'waiting');
    first.child.kill('SIGTERM');
    expect(await first.exited).toBe(0);
    await agent.call('signalRun', { runId, body: { name: 'approval', value: 'yes' } });
    expect(await agent.get(runId)).toMatchObject({ status: 'queued', waitingFor: 'worker' });

    dev(site, folder, `--project ${agent.project} --env own`);
    expect((await agent.ended(runId)).output).toEqual([1, 'yes', null, [2]]);
    expect(world.effects.map(({ name }) => name)).toEqual(['before', 'inner']);
  },
);

test.concurrent('the fix of a kill deep in a family retries the topmost failed run, once', async () => {
  const { agent, world } = await deployedAgent(site);
  const heavy = { child: [{ name: 'prepare' }, does('allocate', 300)] };
  const top = await agent.run([{ name: 'plan' }, { child: [{ child: [{ name: 'light' }] }, heavy] }]);
  const family = await site.client.all('listRuns', { projectId: agent.projectId });
  const { incidentId } = family.find(({ error }) => error?.code === 'WORKER_OOM_KILLED').error;

  for (let asked = 0; asked < 2; asked++) await agent.call('fixIncident', { incidentId, body: {} });
  const { status, fix } = await fixEnded(agent, incidentId);
  expect([status, fix.status, fix.retries.length]).toEqual(['closed', 'completed', 1]);
  const retry = await agent.get(fix.retries[0].id);
  expect(retry).toMatchObject({ retryOf: top.id, output: [1, [[2], [3, 300]]] });
  expect(['plan', 'light', 'prepare'].map((name) => world.of(name).length)).toEqual([1, 1, 1]);
  // One retry for each of the three runs that failed.
  expect(await site.client.all('listRuns', { projectId: agent.projectId })).toHaveLength(family.length + 3);
});

test.concurrent('the CLI’s progress says what a rollout waits for', async () => {
  const { agent, starts } = await agentWithStartControl(site);
  starts.hold();
  const command = [process.execPath, BIN, 'deploy', 'status', await agent.beginResize('small-1x'), '--watch'];
  const program = runProgram(site, command, { env: { BERTHAGE_URL: site.url, BERTHAGE_TOKEN: site.token } });
  await until(() => /Waiting for the new worker wrk_\w+ to become ready/.test(program.output));
  starts.release();
  expect(await program.exited).toBe(0);
});

test('a project with hundreds of due runs takes turns with another, and deleting cancels any number that wait', async () => {
  const [busy, quiet, deleted] = (await Promise.all([newAgent(site), newAgent(site), newAgent(site)])).map(
    ({ agent }) => agent,
  );
  const waitingIn = async ({ projectId }) =>
    (await site.sql("SELECT count(*)::int FROM runs WHERE project_id = $1 AND status = 'waiting'", [projectId]))[0]
      .count;
  await insertWaitingRuns(busy, 600, '2100-01-01');
  await insertWaitingRuns(quiet, 1, '2100-01-01');
  const due = "now() - CASE WHEN project_id = $1 THEN interval '1 s' ELSE '0' END";
  await site.sql(`UPDATE runs SET wake_at = ${due}, resume_at = ${due} WHERE status = 'waiting'`, [busy.projectId]);
  await until(async () => (await waitingIn(busy)) + (await waitingIn(quiet)) === 0);
  const [{ sooner }] = await site.sql(
    'SELECT count(*)::int AS sooner FROM runs WHERE project_id = $1 AND waiting_since < (SELECT waiting_since FROM runs WHERE project_id = $2)',
    [busy.projectId, quiet.projectId],
  );
  expect(sooner).toBeLessThanOrEqual(100);

  await insertWaitingRuns(deleted, 10_001, '2100-01-01');
  await deleted.call('deleteEnvironment', { query: { force: true } });
  await until(async () => (await waitingIn(deleted)) === 0);
});

test('two servers that find the same ticks at the same moment start one run for each', async () => {
  // A controller that stands by also makes ticks. The process runtime has no such thing, so this one is told that it has Docker.
  const info = { Name: 'none', MemTotal: 2 ** 32, MemoryLimit: true };
  const docker = await loopbackServer((_, response) =>
    response.setHeader('api-version', '1.41').end(JSON.stringify(info)),
  );
  const { env, dataDir } = site.controller;
  const standby = new ServerProcess({
    role: 'controller',
    port: await freePort(),
    dataDir: `${dataDir}-standby`,
    env: { ...env, BERTHAGE_RUNTIME: 'docker', DOCKER_HOST: docker.replace('http', 'tcp') },
  });
  site.servers.push(standby);
  const started = standby.start();
  const { agent } = await scriptedWorkers(site, 0);
  const names = times(10, (at) => `job-${at}`);
  const body = { cron: '0 0 1 1 *', workflow: 'echo', overlap: 'allow' };
  for (const name of names) await agent.call('setSchedule', { name, body });
  await started;

  const session = new pg.Client(site.databaseUrl);
  await session.connect();
  onTestFinished(() => session.end());
  await session.query(`BEGIN; LOCK schedules; UPDATE schedules SET next_at = now() - interval '1 day'`);
  const looking = `SELECT FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE '/* due-schedules %'`;
  await until(async () => (await site.sql(looking)).length === 2);
  await session.query('COMMIT');
  await until(async () => (await site.sql('SELECT FROM schedules WHERE last_tick IS NULL')).length === 0);
  await standby.stop();

  const runs = await site.client.all('listRuns', { projectId: agent.projectId });
  expect(runs.map(({ schedule }) => schedule).sort()).toEqual(names);
});

test('while a 0.1.0 server is up, later starts and signals get 503 and no worker is offered waits', async () => {
  const { agent } = await scriptedWorkers(site, 0);
  const runId = await agent.submit([]);
  const later = { workflow: 'echo', startAt: new Date(Date.now() + 60_000).toISOString() };
  const requests = [
    ['submitRun', { body: later }],
    ['submitRunBatch', { body: { runs: [{ workflow: 'echo' }, later] } }],
    ['signalRun', { runId, body: { name: 'go' } }],
  ];
  const features = async () => {
    const { token } = await site.call('workerJoin', { body: { projectId: agent.projectId, environment: 'own' } });
    const body = { protocol: 1, sdk: 'any', workflows: ['echo'] };
    return (await site.clientFor(token).call('workerRegister', { body })).features;
  };

  await site.sql(`UPDATE api_uptime SET first_release_at = now() + interval '1 hour'`);
  for (const refusal of await Promise.all(requests.map((request) => agent.refusal(...request))))
    expect(refusal).toMatchObject({ status: 503, detail: expect.stringContaining('0.1.0') });
  expect(await features()).not.toContain('waits');
  expect(await site.client.all('listRuns', { projectId: agent.projectId })).toHaveLength(1);

  await site.sql('UPDATE api_uptime SET first_release_at = NULL');
  for (const request of requests) await agent.call(...request);
  expect(await features()).toContain('waits');
});
