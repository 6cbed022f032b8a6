import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { customerAgent, dev } from '../support/customer-hosted';
import { endReasons, newAgent, useSharedInstallation } from '../support/fixtures';
import { expireLeases } from '../support/leases';
import { unsafe } from '../support/moves';
import { until } from '../support/wait';

const site = useSharedInstallation();

test('a run waits for a worker, which joins with a token and takes no size and no quota', async () => {
  const { agent, start } = await customerAgent(site);
  const runId = await agent.submit([{ name: 'one' }]);
  expect(await agent.get(runId)).toMatchObject({ status: 'queued', waitingFor: 'worker' });
  start();
  expect(await agent.ended(runId)).toMatchObject({ output: [1], attempts: [{ size: null, artifactId: null }] });
  expect(await agent.workers()).toMatchObject([
    { status: 'ready', size: null, name: expect.any(String), sdk: expect.stringContaining('typescript/') },
  ]);
  expect((await agent.call('getQuota')).used).toEqual({ cpuMillis: 0, memoryMib: 0 });
  expect((await agent.refusal('submitRun', { body: { workflow: 'echo', memoryMib: 100 } })).code).toBe(
    'SIZE_NOT_APPLICABLE',
  );
  expect((await agent.run([], { workflow: 'other' })).error.code).toBe('WORKFLOW_UNKNOWN');
});

test('a worker that is frozen past its lease and thawed changes nothing and calls nothing', async () => {
  const { agent, world, start } = await customerAgent(site);
  const frozen = start({ BERTHAGE_WORKER_ID: 'frozen' });
  const runId = await agent.submit([unsafe('charge', 'go'), unsafe('notify')]);
  await world.reached('charge');
  frozen.child.kill('SIGSTOP');
  world.open('go');
  start({ BERTHAGE_WORKER_ID: 'other' });
  await expireLeases(site, [(await agent.get(runId)).attempts[0].workerId]);
  const run = await agent.ended(runId);
  const steps = await agent.steps(runId);
  expect([run.output, endReasons(run)]).toEqual([
    ['unknown', 2],
    ['lost', 'finished'],
  ]);

  frozen.child.kill('SIGCONT');
  expect([await frozen.exited, frozen.output]).toEqual([1, expect.stringContaining('UNAUTHENTICATED')]);
  expect([await agent.get(runId), await agent.steps(runId)]).toEqual([run, steps]);
  expect(world.effects.map(({ name, workerId }) => `${name} by ${workerId}`)).toEqual([
    'charge by frozen',
    'notify by other',
  ]);
});

test('every request of a worker that was silent for its lease is refused', async () => {
  const { agent, credential } = await customerAgent(site);
  const joined = await site.clientFor(credential.token).call('workerJoin', { body: {} });
  const worker = site.clientFor(joined.token);
  const registration = { protocol: 1, sdk: 'by hand', workflows: ['script'] };
  await worker.call('workerRegister', { body: registration });
  const runId = await agent.submit([]);
  const [{ token }] = (await worker.call('workerClaim', { body: { slots: 1, received: 0 } })).attempts;
  await expireLeases(site, [joined.workerId]);
  await until(async () => (await agent.get(runId)).attempts[0].endReason === 'lost');

  const record = () =>
    worker.call('workerRecord', { body: { writes: [{ token, steps: [], end: { outcome: 'completed' } }] } });
  // The guard's cache may let a write through for half a second, and then the fence refuses it.
  await until(() =>
    record().then(
      ({ notices }) => void expect(notices).toMatchObject([{ code: 'STALE_ATTEMPT' }]),
      (error) => error.problem,
    ),
  );
  for (const [name, body] of Object.entries({
    workerRegister: registration,
    workerHeartbeat: { memoryMib: 1, known: { drain: false, concurrency: 10, cancel: [] } },
    workerClaim: { slots: 1, received: 1 },
    workerJournal: { token, after: 0 },
    workerLeave: { reason: 'drained' },
  }))
    await expect(worker.call(name, { body })).rejects.toMatchObject({ problem: { code: 'UNAUTHENTICATED' } });
  expect((await agent.get(runId)).status).toBe('queued');
});

test('joining is refused, with the reason, to the wrong token or environment', async () => {
  const { agent, credential } = await customerAgent(site);
  const tokenWith = async (scopes) =>
    (await agent.call('createServiceToken', { body: { name: scopes[0], scopes } })).token;
  const refusal = (token, body) =>
    site
      .clientFor(token)
      .call('workerJoin', { body })
      .catch(({ problem }) => `${problem.code} ${problem.detail}`);
  const anywhere = await tokenWith(['worker']);
  expect(await refusal(anywhere, {})).toContain('Set BERTHAGE_ENVIRONMENT');
  expect(await refusal(anywhere, { environment: 'production' })).toContain('INVALID_STATE production is managed');
  expect(await refusal(credential.token, { environment: 'production' })).toContain('FORBIDDEN');
  expect(await refusal(await tokenWith(['run']), { environment: 'own' })).toContain('FORBIDDEN');
  const other = await newAgent(site);
  expect(await refusal(anywhere, { projectId: other.agent.projectId, environment: 'production' })).toContain(
    'NOT_FOUND',
  );
});

test("berthage dev gives the worker the folder's .env, and not the user's key", async () => {
  const { agent, folder } = await customerAgent(site);
  writeFileSync(join(folder, '.env'), '\ufeffMODEL_KEY="from a file"\r\n');
  dev(site, folder, `--project ${agent.project} --env own`);
  const [variables] = (await agent.run([{ name: 'look', does: 'environment' }])).output;
  expect([variables.MODEL_KEY, Object.values(variables).includes(site.token)]).toEqual(['from a file', false]);
});
