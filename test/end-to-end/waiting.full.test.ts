import { expect, test } from 'vitest';
import { version } from '../support/agent';
import { makeCertificate } from '../support/certificate';
import { deployedAgent, newAgent, useInstallation } from '../support/fixtures';
import { withRunOnOldCode } from '../support/old-code';
import { serverlessAgent } from '../support/serverless';
import { until } from '../support/wait';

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

test('a project with thousands of due runs takes turns with another, and deleting cancels any number that wait', async () => {
  const [busy, quiet, deleted] = (await Promise.all([newAgent(site), newAgent(site), newAgent(site)])).map(
    ({ agent }) => agent,
  );
  const waitingIn = async ({ projectId }) =>
    (await site.sql("SELECT count(*)::int FROM runs WHERE project_id = $1 AND status = 'waiting'", [projectId]))[0]
      .count;
  await insertWaitingRuns(busy, 3000, '2100-01-01');
  await insertWaitingRuns(quiet, 1, '2100-01-01');
  const due = "now() - CASE WHEN project_id = $1 THEN interval '1 s' ELSE '0' END";
  await site.sql(`UPDATE runs SET wake_at = ${due}, resume_at = ${due} WHERE status = 'waiting'`, [busy.projectId]);
  await until(async () => (await waitingIn(busy)) + (await waitingIn(quiet)) === 0);
  const [{ sooner }] = await site.sql(
    'SELECT count(*)::int AS sooner FROM runs WHERE project_id = $1 AND waiting_since < (SELECT waiting_since FROM runs WHERE project_id = $2)',
    [busy.projectId, quiet.projectId],
  );
  expect(sooner).toBeLessThanOrEqual(400);

  await insertWaitingRuns(deleted, 10_001, '2100-01-01');
  await deleted.call('deleteEnvironment', { query: { force: true } });
  await until(async () => (await waitingIn(deleted)) === 0);
});
