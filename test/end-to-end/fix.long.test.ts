import { expect, test } from 'vitest';
import { echoes } from '../support/advice';
import { agentWithStartControl, fixEnded } from '../support/fix';
import { endReasons, http, useInstallation } from '../support/fixtures';
import { does } from '../support/moves';
import { until } from '../support/wait';

const site = useInstallation();
const hog = (mib) => [does('allocate', mib, { policy: 'default' })];
const body = { repeatUnknown: true };

test('a fix says that its rollout failed, and later waits for one under way, across a restart of the server', async () => {
  const { agent, world, starts } = await agentWithStartControl(site);
  const { incidentId } = (await agent.run(hog(300))).error;
  await agent.settlesAt(1);

  starts.break();
  await agent.call('fixIncident', { incidentId, body });
  expect(await fixEnded(agent, incidentId)).toMatchObject({
    status: 'open',
    fix: {
      status: 'failed',
      retries: [],
      error: expect.stringMatching(/^No run was retried\. The rollout dep_\w+ failed/),
    },
  });
  expect(await agent.call('getEnvironment')).toMatchObject({ size: { name: 'micro' }, escalation: null });

  starts.mend();
  starts.hold();
  const deploymentId = await agent.beginResize('small-2x');
  const ask = () => http(site).post(`/v1/incidents/${incidentId}/fix`).set('Idempotency-Key', 'once').send(body);
  const [first, again] = [(await ask()).body, (await ask()).body];
  expect(first).toMatchObject({ change: null, progress: { status: 'rolling_out', deploymentId, retries: [] } });
  expect(again).toEqual(first);

  await site.controller.kill();
  await site.controller.start();
  expect((await agent.call('getIncident', { incidentId })).fix.status).toBe('rolling_out');
  starts.release();
  const { status, fix } = await fixEnded(agent, incidentId);
  expect([status, fix.status, fix.retries.length]).toEqual(['closed', 'completed', 1]);
  const retry = await agent.get(fix.retries[0].id);
  expect([endReasons(retry), retry.attempts[0].size.name]).toEqual([['finished'], 'small-2x']);
  expect(world.of('allocate')).toHaveLength(2);
});

test('an incident whose retry fails too stays open until it is closed, and the fix does not retry the retry', async () => {
  const { agent } = await agentWithStartControl(site);
  const { incidentId } = (await agent.run(hog(300))).error;
  const onSameSize = { incidentId, body: { ...body, size: 'micro' } };
  await agent.call('fixIncident', onSameSize);
  const { status, fix } = await fixEnded(agent, incidentId);
  expect([status, fix.error]).toEqual([
    'open',
    expect.stringMatching(/^1 of 1 failed run did not complete. "berthage runs show run_/),
  ]);
  expect(await agent.call('fixIncident', onSameSize)).toMatchObject({
    runIds: [],
    skipped: [{ runId: fix.retries[0].id }],
  });

  expect((await agent.cli(`incidents close ${incidentId}`)).code).toBe(0);
  const open = await site.client.all('listIncidents', { query: { project: agent.projectId, status: 'open' } });
  expect(open.map(({ id }) => id)).toEqual([(await agent.get(fix.retries[0].id)).error.incidentId]);
});

test('advice that needs fewer workers to fit the quota is applied as one change, or none', async () => {
  const quota = { cpuMillis: 1000, memoryMib: 1024 };
  const { agent, starts } = await agentWithStartControl(site, { maxReplicas: 3, quota });
  await agent.run(hog(300));
  await agent.settlesAt(1);
  const setup = async () => {
    const { size, maxReplicas, concurrency } = await agent.call('getEnvironment');
    return [size.name, maxReplicas, concurrency];
  };

  const preview = await agent.send('applyAdvice', { query: { dryRun: true } });
  expect(preview.body).toMatchObject({ to: { size: { name: 'small-1x' }, maxReplicas: 1 }, quota: { during: quota } });
  await agent.call('updateEnvironment', { body: { minReplicas: 0 } });
  expect((await agent.refusal('applyAdvice', { ifMatch: preview.etag })).code).toBe('DRY_RUN_STALE');
  expect(await setup()).toEqual(['micro', 3, 10]);

  starts.break();
  expect((await agent.cli('worker-size advise --env production --apply --yes --watch')).code).toBe(1);
  expect(await setup()).toEqual(['micro', 3, 10]);
  starts.mend();
  expect((await agent.cli('worker-size advise --env production --apply --yes --watch')).code).toBe(0);
  expect((await setup()).slice(0, 2)).toEqual(['small-1x', 1]);
});

test('workers that the advice adds wait for its smaller size, which makes room for them', async () => {
  const quota = { cpuMillis: 4000, memoryMib: 8192 };
  const { agent, starts } = await agentWithStartControl(site, { size: 'medium-2x', quota });
  await echoes(agent, 100);
  // A queue long enough to be a finding would take minutes, so the roll-up is told of one.
  const { id } = await agent.call('getEnvironment');
  await until(
    () => site.sql('UPDATE usage_rollups SET backlog_ms = 1e9 WHERE environment_id = $1 RETURNING 1', [id]),
    (rows) => rows.length > 0,
  );

  starts.hold();
  const { to, changes } = await agent.call('applyAdvice');
  expect([to.size.memoryMib < 4096, to.maxReplicas]).toEqual([true, 2]);
  expect((await agent.call('getEnvironment')).maxReplicas).toBe(1);
  starts.release();
  await agent.rollout(changes[0].deploymentId);
  expect(await agent.call('getEnvironment')).toMatchObject({ size: { name: to.size.name }, maxReplicas: 2 });
});
