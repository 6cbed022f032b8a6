import { endpointOf, operations } from '@berthage/contracts';
import { beforeAll, describe, expect, test } from 'vitest';
import { deployedAgent, http, newAgent, useInstallation } from '../support/fixtures';
import { times, until } from '../support/wait';

const site = useInstallation({ roles: ['api', 'api', 'controller'] });
let stranger;
beforeAll(async () => {
  await site.call('createOrg', { body: { slug: 'other' } });
  stranger = await site.addUser('other', 'owner');
});

const BODIES = {
  updateOrg: { plan: 'default' },
  createProject: { slug: 'x' },
  setQuota: { cpuMillis: 1, memoryMib: 1 },
  createEnvironment: { name: 'x' },
  setProjectSize: { size: 'micro' },
  setEnvironmentSize: { size: 'micro' },
  setEscalation: { maxSize: 'micro' },
  deploy: { artifactId: 'art_x' },
  promote: { deploymentId: 'dep_x' },
  startExperiment: { workflow: 'echo', inputs: [1] },
  submitRun: { workflow: 'echo' },
  resolveStep: { outcome: 'failed' },
};

/** Every route that names something of the project's, with real ids in its path. */
async function routesIntoAProject() {
  const { agent, deployment } = await deployedAgent(site);
  const run = await agent.run([{ name: 'crash', does: 'abort', policy: 'default' }]);
  const ids = {
    org: 'default',
    projectId: agent.projectId,
    environment: 'production',
    deploymentId: deployment.id,
    runId: run.id,
    stepId: '0',
    incidentId: run.error.incidentId,
  };
  const routes = Object.keys(operations)
    .map((name) => ({ name, ...endpointOf(name) }))
    .filter(({ path }) => /:(org|\w+Id)/.test(path));
  const request = (token, { name, method, path }, params = ids) =>
    http(site, token)
      [method.toLowerCase()](path.replace(/:(\w+)/g, (_, param) => params[param]))
      .send(BODIES[name]);
  return { agent, routes, request, ids, deployment };
}

describe('another organization', () => {
  test('gets from every route the 404 that it would get if nothing were there', async () => {
    const { routes, request, ids } = await routesIntoAProject();
    const missing = {
      ...ids,
      org: 'nowhere',
      projectId: 'prj_none',
      deploymentId: 'dep_none',
      runId: 'run_none',
      incidentId: 'inc_none',
    };
    const masked = ({ status, body }) => [status, body.detail?.replace(/\b([a-z]{3}_\w+|default|nowhere)\b/, 'X')];
    expect(routes.length).toBeGreaterThan(40);
    for (const route of routes) {
      const answer = masked(await request(stranger, route));
      expect([route.name, ...answer]).toEqual([route.name, 404, masked(await request(stranger, route, missing))[1]]);
    }
  });

  test('sees nothing in lists, and cannot use our ids in its own project', async () => {
    const { deployment } = await routesIntoAProject();
    const theirs = site.clientFor(stranger);
    const { id: projectId } = await theirs.call('createProject', { org: 'other', body: { slug: 'theirs' } });
    expect((await theirs.call('listProjects')).items.map(({ id }) => id)).toEqual([projectId]);
    expect((await theirs.call('listOrgs')).items.map(({ slug }) => slug)).toEqual(['other']);
    expect((await theirs.call('listIncidents')).items).toEqual([]);
    const target = { projectId, environment: 'production' };
    await expect(
      theirs.call('deploy', { ...target, body: { artifactId: deployment.artifactId } }),
    ).rejects.toMatchObject({ problem: { status: 404 } });
    await expect(theirs.call('promote', { ...target, body: { deploymentId: deployment.id } })).rejects.toMatchObject({
      problem: { status: 404 },
    });
  });
});

test('a viewer can change nothing, and only an operator changes the catalogue', async () => {
  const { routes, request } = await routesIntoAProject();
  const viewer = await site.addUser('default', 'viewer');
  for (const route of routes) {
    const mayRead = route.method === 'GET' && route.name !== 'listAuditEntries';
    expect([route.name, (await request(viewer, route)).status]).toEqual([route.name, mayRead ? 200 : 403]);
  }
  await http(site, stranger).patch('/v1/worker-sizes/micro').send({ offered: false }).expect(403);
});

test('every route but the health checks needs a key, which is stored only as a hash', async () => {
  for (const [name, { access }] of Object.entries(operations)) {
    const { method, path } = endpointOf(name);
    const { status } = await http(site, 'bth_pk_wrong')[method.toLowerCase()](path.replaceAll(':', ''));
    expect([name, status]).toEqual([name, access === 'public' ? 200 : 401]);
  }
  expect(JSON.stringify(await site.sql('SELECT * FROM credentials'))).not.toContain(site.token);
  await http({ url: site.controller.url, token: site.token }).get('/v1/projects').expect(404);
});

describe('two api processes', () => {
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
    const { agent, deployment } = await deployedAgent(site);
    const body = bodyFor(deployment.artifactId);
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

test('a change leaves an audit entry, and a preview or a refusal leaves none', async () => {
  const { agent } = await newAgent(site);
  await agent.call('setEnvironmentSize', { body: { size: 'small-1x' } });
  await agent.call('setEnvironmentSize', { body: { size: 'small-2x' }, query: { dryRun: true } });
  await agent.refusal('setEnvironmentSize', { body: { size: 'none' } });
  const { user, credential } = await site.call('me');
  expect((await site.call('listAuditEntries', { org: 'default', query: { limit: 1 } })).items).toMatchObject([
    {
      action: 'set_environment_size',
      projectId: agent.projectId,
      target: 'production',
      userId: user.id,
      credentialId: credential.id,
      before: { size: 'micro' },
      after: { size: 'small-1x' },
    },
  ]);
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
