import { beforeAll, describe, expect, test } from 'vitest';
import { deployedAgent, http, newAgent, useInstallation, useSharedAgent } from '../support/fixtures';
import { times, until } from '../support/wait';

const site = useInstallation({ roles: ['all', 'api'] });
beforeAll(() => site.call('createOrg', { body: { slug: 'other' } }));

describe('two api processes', () => {
  const sharedAgent = useSharedAgent(site);
  const through = (at) => site.clientFor(site.token, site.apis[at % 2].url);

  test('never pass the quota with racing changes', async () => {
    const { agent } = await newAgent(site, { quota: { cpuMillis: 16_000, memoryMib: 3 * 512 + 512 } });
    await agent.call('setProjectSize', { body: { size: 'micro' } });
    const names = ['preview', 'staging', 'production'];
    await Promise.all(names.map((name) => agent.in(name).deploy()));

    // There is room for any one of these six, and for no two.
    const { projectId } = agent;
    const outcomes = await Promise.allSettled(
      names.flatMap((environment, at) => [
        through(at).call('setEnvironmentSize', { projectId, environment, body: { size: 'small-1x' } }),
        through(at + 1).call('updateEnvironment', { projectId, environment, body: { maxReplicas: 3 } }),
      ]),
    );
    expect(outcomes.map(({ reason }) => reason?.problem.code ?? 'accepted').sort()).toEqual([
      ...times(5, () => 'QUOTA_EXCEEDED'),
      'accepted',
    ]);
    expect((await agent.call('getQuota')).used.memoryMib).toBe(2048);
  });

  test('apply a preview exactly, or refuse it with 412 once it is stale', async () => {
    const { agent } = await deployedAgent(site);
    const request = { projectId: agent.projectId, environment: 'production', body: { size: 'small-1x' } };
    const preview = () => through(0).send('setEnvironmentSize', { ...request, query: { dryRun: true } });
    const { etag } = await preview();
    await agent.call('updateEnvironment', { body: { maxReplicas: 2 } });
    await expect(through(1).call('setEnvironmentSize', { ...request, ifMatch: etag })).rejects.toMatchObject({
      problem: { status: 412, code: 'DRY_RUN_STALE' },
    });
    expect((await agent.call('getEnvironment')).size.name).toBe('micro');

    const fresh = await preview();
    expect(
      (await agent.refusal('setEnvironmentSize', { body: { size: 'small-2x' }, ifMatch: fresh.etag })).status,
    ).toBe(412);
    expect((await through(1).call('setEnvironmentSize', { ...request, ifMatch: fresh.etag })).quota).toEqual(
      fresh.body.quota,
    );
  });

  test.each([
    ['deployments', (artifactId) => ({ artifactId }), { concurrency: 5 }],
    ['runs', () => ({ workflow: 'echo', input: 1 }), { input: 2 }],
  ])('act once on one Idempotency-Key for %s, and refuse it with another body', async (path, bodyFor, difference) => {
    const { agent } = await sharedAgent();
    const body = bodyFor(await agent.upload());
    const post = (at, key, sent) =>
      http({ url: site.apis[at % 2].url, token: site.token })
        .post(`${agent.path}/${path}`)
        .set('idempotency-key', key)
        .send(sent);
    const answers = await Promise.all(times(6, (at) => post(at, `key-${path}`, body)));
    expect(new Set(answers.map((answer) => `${answer.ok} ${answer.body.id}`))).toEqual(
      new Set([`true ${answers[0].body.id}`]),
    );
    expect((await post(0, `key-${path}`, { ...body, ...difference }).expect(422)).body.code).toBe(
      'IDEMPOTENCY_KEY_REUSED',
    );
    expect((await post(0, '', body).expect(400)).body.errors[0].field).toBe('Idempotency-Key');
  });
});

test("one tenant's backlog, stuck rollout and crash loop do not hold up another's run or resize", async () => {
  const { agent: noisy } = await deployedAgent(site, { org: 'other' });
  const input = { world: noisy.world.url, moves: [{ name: 'stuck', gate: 'never' }] };
  const seed = await noisy.submit(input.moves);
  await site.sql(
    `INSERT INTO runs (id, project_id, environment_id, workflow, input, timeout_ms, deadline_at, created_by)
     SELECT id || n, project_id, environment_id, workflow, input, timeout_ms, deadline_at, created_by FROM runs, generate_series(1, 10000) n WHERE id = $1`,
    [seed],
  );
  const stuck = await noisy.call('deploy', {
    body: { artifactId: await noisy.upload({ 'berthage.yaml': 'command: sleep 600' }) },
  });
  await noisy.in('staging').deploy({ 'berthage.yaml': 'command: timeout -s KILL 2 node worker.js' });
  await until(
    () => noisy.in('staging').workers('exited'),
    (workers) => workers.length > 0,
  );

  const { agent: quiet } = await deployedAgent(site);
  expect((await quiet.run([{ name: 'one' }])).status).toBe('completed');
  expect((await quiet.resize('small-1x')).status).toBe('active');
  expect((await noisy.call('getDeployment', { deploymentId: stuck.id })).status).toBe('rolling_out');
  expect((await noisy.call('listRuns', { query: { status: 'completed' } })).items).toEqual([]);
});
