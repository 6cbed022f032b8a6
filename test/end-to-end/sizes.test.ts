import { describe, expect, test } from 'vitest';
import { version } from '../support/agent';
import { deployedAgent, newAgent, useInstallation } from '../support/fixtures';
import { unique } from '../support/installation';
import { until } from '../support/wait';

const site = useInstallation();
const sourcesOf = async (agent) =>
  Object.fromEntries(
    (await agent.call('getSizeSettings')).environments.map(({ name, size, source }) => [
      name,
      size && `${size.name} ${source}`,
    ]),
  );
const newSize = (memoryMib) => site.call('createSize', { body: { name: `s-${unique()}`, cpuMillis: 250, memoryMib } });

describe('which size an environment gets', () => {
  test('follows its own, then the project default, then its last deployment, and clearing restarts nothing needlessly', async () => {
    const { agent, deployment } = await deployedAgent(site, { size: null });
    expect([deployment.size.name, deployment.sizeSource]).toEqual(['small-2x', 'default']);

    const { changes } = await agent.call('setProjectSize', { body: { size: 'micro' } });
    expect(changes.map(({ environment, replacesWorkers }) => [environment, replacesWorkers])).toEqual([
      ['preview', false],
      ['staging', false],
      ['production', true],
    ]);
    await agent.rollout(changes[2].deploymentId);
    expect((await agent.call('setEnvironmentSize', { body: { size: 'micro' } })).changes).toMatchObject([
      { replacesWorkers: false, deploymentId: null, source: 'environment' },
    ]);
    await agent.resize('small-1x');

    await agent.rollout((await agent.call('clearEnvironmentSize')).changes[0].deploymentId);
    expect((await sourcesOf(agent)).production).toBe('micro project');
    expect((await agent.call('clearProjectSize')).changes.filter(({ replacesWorkers }) => replacesWorkers)).toEqual([]);
    expect(await sourcesOf(agent)).toEqual({
      preview: 'small-2x default',
      staging: 'small-2x default',
      production: 'micro last_deployed',
    });
  });

  test('an imported environment keeps its CPU, and its memory up to 1 GB', async () => {
    const { agent } = await newAgent(site);
    const body = { name: 'old', legacyResources: { cpuMillis: 1500, memoryMib: 4096 } };
    expect(await agent.call('createEnvironment', { body })).toMatchObject({
      size: { name: null, cpuMillis: 1500, memoryMib: 1024 },
      sizeSource: 'last_deployed',
    });
    const admin = (await site.addMember('default', 'admin')).client;
    await expect(
      admin.call('createEnvironment', { projectId: agent.projectId, body: { ...body, name: 'older' } }),
    ).rejects.toMatchObject({ problem: { status: 403 } });
  });

  test.each(['customer', 'serverless'])(
    'a %s environment has none, and a project default passes it by',
    async (hosting) => {
      const { agent } = await newAgent(site);
      await agent.call('createEnvironment', { body: { name: 'theirs', hosting } });
      expect(await agent.in('theirs').refusal('setEnvironmentSize', { body: { size: 'micro' } })).toMatchObject({
        code: 'SIZE_NOT_APPLICABLE',
        detail: expect.stringContaining(hosting),
      });
      expect(
        (await agent.call('setProjectSize', { body: { size: 'micro' } })).changes.map(({ environment }) => environment),
      ).toEqual(['preview', 'staging']);
      expect((await sourcesOf(agent)).theirs).toBeNull();
    },
  );
});

describe('the catalogue', () => {
  test('an edit changes no running worker, nor its replacement after a crash or a new secret, and the next deploy says that it picked it up', async () => {
    const { name } = await newSize(200);
    const { agent } = await deployedAgent(site, { size: name });
    await site.call('updateSize', { name, body: { memoryMib: 300 } });
    const [{ id }] = await agent.settlesAt(1);
    await agent.signal({ workerId: id });
    expect(
      (
        await until(
          () => agent.workers(),
          ([next]) => next && next.id !== id,
        )
      )[0].size.memoryMib,
    ).toBe(200);
    await agent.call('setProjectSecret', { name: 'KEY', body: { value: 'rotated' } });
    const [rotation] = (await agent.call('listDeployments')).items;
    expect(await agent.rollout(rotation.id)).toMatchObject({ reason: 'secrets', size: { memoryMib: 200 }, notes: [] });
    expect(await agent.deploy()).toMatchObject({
      size: { memoryMib: 300, memoryRequestMib: 300 },
      notes: [expect.stringContaining('has been edited')],
    });
  });

  test('a price can be large, for a currency whose unit is small', async () => {
    const { name } = await newSize(200);
    await site.call('updateSize', { name, body: { priceMicrosPerHour: 50_000_000_000 } });
    expect(await site.call('updateSize', { name, body: { label: 'Priced' } })).toMatchObject({
      priceMicrosPerHour: 50_000_000_000,
    });
  });

  test('a retired size stays where it is, goes nowhere new, and cannot be returned to', async () => {
    const { name } = await newSize(200);
    const { agent } = await newAgent(site, { size: null });
    await agent.call('setProjectSize', { body: { size: name } });
    await agent.deploy();
    await site.cli(`admin size retire ${name}`);

    expect((await agent.deploy()).size.name).toBe(name);
    expect((await agent.cli('worker-size show')).stdout).toMatch(/production .* project +\(no longer offered\)/);
    expect((await sourcesOf(agent)).staging).toBe('small-2x default');
    expect((await agent.in('staging').refusal('setEnvironmentSize', { body: { size: name } })).code).toBe(
      'SIZE_RETIRED',
    );
    await agent.resize('micro');
    expect((await agent.refusal('setEnvironmentSize', { body: { size: name } })).code).toBe('SIZE_RETIRED');
  });

  test('the default cannot be retired, a request cannot pass its ceiling, and an unknown size lists the known', async () => {
    const { agent } = await newAgent(site);
    expect((await agent.refusal('updateSize', { name: 'small-2x', body: { offered: false } })).code).toBe(
      'INVALID_STATE',
    );
    expect(
      (await agent.refusal('updateSize', { name: 'micro', body: { memoryRequestMib: 512 } })).errors[0].field,
    ).toBe('memoryRequestMib');
    expect(await agent.refusal('setEnvironmentSize', { body: { size: 'huge' } })).toMatchObject({
      code: 'SIZE_UNKNOWN',
      detail: expect.stringContaining('medium-2x'),
    });
  });
});

describe('quota', () => {
  test('a refusal gives the numbers, and each fix that it prints works', async () => {
    const attempt = async () => {
      const { agent } = await newAgent(site, {
        minReplicas: 0,
        maxReplicas: 2,
        quota: { cpuMillis: 16_000, memoryMib: 12_288 },
      });
      await agent.in('staging').call('setEnvironmentSize', { body: { size: 'micro' } });
      await Promise.all([agent.deploy(), agent.in('staging').deploy()]);
      return { agent, refused: await agent.cli('worker-size set medium-2x --env production --yes') };
    };
    const { agent, refused } = await attempt();
    expect(refused.code).toBe(1);
    expect(refused.stderr).toBe(
      `Medium 2x does not fit the quota of ${agent.project}: it would need 12.5 GB of memory, and the quota is 12 GB.\n` +
        '  berthage worker-size set medium-1x --env production    needs 6.5 GB\n' +
        '  berthage env update production --max-replicas 1        then Medium 2x needs 8.5 GB\n' +
        '  berthage env stop staging                              then Medium 2x needs 12 GB\n',
    );
    expect((await agent.cli('worker-size set medium-1x --env production --yes')).code).toBe(0);
    for (const fix of ['env update production --max-replicas 1', 'env stop staging']) {
      const { agent: next } = await attempt();
      expect([
        (await next.cli(fix)).code,
        (await next.cli('worker-size set medium-2x --env production --yes')).code,
      ]).toEqual([0, 0]);
    }
  });

  test('a project above a lowered quota keeps and replaces its workers, and may shrink but not grow', async () => {
    const { agent } = await deployedAgent(site, { size: 'small-2x' });
    expect((await agent.cli('admin quota set --cpu 100m --memory 100Mi')).stdout).toContain('set by an operator');
    const [{ id }] = await agent.settlesAt(1);
    await agent.signal({ workerId: id });
    await until(
      () => agent.workers('ready'),
      ([next]) => next && next.id !== id,
    );
    expect((await agent.refusal('updateEnvironment', { body: { maxReplicas: 2 } })).code).toBe('QUOTA_EXCEEDED');
    expect((await agent.resize('small-1x')).status).toBe('active');
    expect(await agent.call('clearQuota')).toMatchObject({
      source: 'plan',
      limit: { cpuMillis: 16_000, memoryMib: 32_768 },
      used: { memoryMib: 1024 },
    });
  });

  test("a plan sets each project's quota, and caps their number", async () => {
    for (const command of [
      'admin plan set tiny --cpu 1 --memory 1GB --max-projects 1',
      'admin org create small',
      'admin org update small --plan tiny',
    ]) {
      expect((await site.cli(command)).code).toBe(0);
    }
    expect((await site.cli('project create small/one')).stdout).toContain('1 vCPU, 1 GB');
    expect(await site.cli('project create small/two')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('allows small 1 project'),
    });
    expect(JSON.parse((await site.cli('project create small/two --json')).stdout)).toMatchObject({
      code: 'QUOTA_EXCEEDED',
      quota: { projects: 1 },
      needed: { projects: 2 },
    });
  });
});

describe('moving code', () => {
  test("a promotion reuses the artifact at the target's size", async () => {
    const { agent } = await newAgent(site, { size: 'small-1x' });
    const preview = await agent.in('preview').deploy();
    const promoted = JSON.parse((await site.cli(`deployment promote ${preview.id} --env production --json`)).stdout);
    expect(promoted).toMatchObject({
      status: 'active',
      reason: 'promote',
      artifactId: preview.artifactId,
      size: { name: 'small-1x' },
    });
  });

  test('rolling back goes further back each time, at the present size', async () => {
    const { agent, deployment: first } = await deployedAgent(site);
    const second = await agent.deploy(version({ prefix: 'b-' }));
    const third = await agent.deploy(version({ prefix: 'c-' }));
    await agent.resize('small-1x');
    const rollBack = async (id = []) =>
      JSON.parse((await agent.cli(['deployment', 'rollback', ...id, '--env', 'production', '--json'])).stdout);

    expect(await rollBack()).toMatchObject({
      artifactId: second.artifactId,
      status: 'active',
      size: { name: 'small-1x' },
    });
    expect((await rollBack()).artifactId).toBe(first.artifactId);
    expect((await rollBack()).code).toBe('INVALID_STATE');
    expect((await rollBack([third.id])).artifactId).toBe(third.artifactId);
  });

  test('a rollback that another superseded has still left its code behind', async () => {
    const { agent, deployment: first } = await deployedAgent(site);
    await agent.deploy(version({ prefix: 'b-' }));
    await agent.deploy(version({ prefix: 'bad-' }));
    const rollBack = () => agent.call('rollBack', { body: {} });
    const [one, other] = await Promise.all([rollBack(), rollBack()]);
    const ended = await Promise.all([one, other].map(({ id }) => agent.rollout(id)));
    expect(ended.find(({ status }) => status === 'active').artifactId).toBe(first.artifactId);
    expect((await agent.refusal('rollBack', { body: {} })).code).toBe('INVALID_STATE');
  });

  test('an experiment that runs out of memory offers no size below what the environment has', async () => {
    const { agent, world, deployment: small } = await deployedAgent(site);
    await agent.resize('small-2x');
    const inputs = [{ world: world.url, moves: [{ name: 'hog', does: 'allocate', amount: 300, policy: 'default' }] }];
    const { runs } = await agent.call('startExperiment', {
      deploymentId: small.id,
      body: { workflow: 'script', inputs },
    });
    expect((await agent.ended(runs[0].id)).error).toMatchObject({
      code: 'WORKER_OOM_KILLED',
      message: expect.stringContaining('New runs in production already get more: Small 2x'),
      fixes: [{ command: expect.stringContaining('berthage runs retry') }],
    });
  });

  test('a larger worker reserves more once its environment has shrunk, and a retry needs room too', async () => {
    const { agent, world, deployment: large } = await deployedAgent(site, { size: 'small-2x', maxReplicas: 2 });
    await agent.resize('small-1x');
    const inputs = [{ world: world.url, moves: [{ name: 'stay', gate: 'never' }] }];
    const { runs } = await agent.call('startExperiment', {
      deploymentId: large.id,
      body: { workflow: 'script', inputs },
    });
    await world.reached('stay');
    const reserved = async () =>
      (await agent.call('getQuota')).environments.find(({ name }) => name === 'production').reserved.memoryMib;
    expect(await reserved()).toBe(512);
    await agent.resize('micro');
    expect(await reserved()).toBe(768);

    await agent.call('cancelRun', { runId: runs[0].id });
    await until(reserved, (mib) => mib === 0);
    await agent.call('setEnvironmentSize', { environment: 'staging', body: { size: 'micro' } });
    await agent.in('staging').deploy();
    await agent.call('setQuota', { body: { cpuMillis: 4000, memoryMib: 1536 } });
    const refusal = await until(
      () => agent.refusal('retryRun', { runId: runs[0].id, body: {} }),
      ({ code }) => code !== 'INVALID_STATE',
    );
    expect(refusal).toMatchObject({ code: 'QUOTA_EXCEEDED', fixes: [{ command: 'berthage env stop staging' }] });
    await agent.in('staging').call('stopEnvironment');
    expect(await agent.call('retryRun', { runId: runs[0].id, body: {} })).toMatchObject({ experimentOn: large.id });
  });

  test('an experiment runs on its own artifact and copy of the size, if the quota has room', async () => {
    const { agent, world, deployment: old } = await deployedAgent(site, { size: 'small-1x' });
    await agent.resize('micro');
    await agent.deploy(version({ prefix: 'new-' }));
    const input = `${JSON.stringify({ world: world.url, moves: [{ name: 'hog', does: 'allocate', amount: 300 }] })}\r\n\r\n${JSON.stringify({ world: world.url, moves: [] })}\r\n`;

    const { runs } = JSON.parse((await site.cli(`experiment ${old.id} script --inputs - --json`, { input })).stdout);
    const ranOnOld = {
      status: 'completed',
      experimentOn: old.id,
      attempts: [{ artifactId: old.artifactId, size: { name: 'small-1x' } }],
    };
    expect(runs).toMatchObject([ranOnOld, ranOnOld]);
    await agent.settlesAt(1);
    await agent.call('setQuota', { body: { cpuMillis: 4000, memoryMib: 700 } });
    expect(
      await agent.refusal('startExperiment', { deploymentId: old.id, body: { workflow: 'echo', inputs: [1] } }),
    ).toMatchObject({ code: 'QUOTA_EXCEEDED', needed: { memoryMib: 768 } });
  });
});

describe('an environment', () => {
  test('that is stopped counts nothing, remembers a size, and keeps its runs for the start', async () => {
    const { agent, world } = await deployedAgent(site, { drainGraceMs: 0 });
    const runId = await agent.submit([{ name: 'one' }, { name: 'two', gate: 'go' }]);
    await world.reached('two');
    await agent.cli('env stop production');
    await agent.settlesAt(0);
    expect(await agent.becomes(runId, 'queued')).toMatchObject({ waitingFor: 'environment_start' });
    expect((await agent.call('getQuota')).used).toEqual({ cpuMillis: 0, memoryMib: 0 });
    expect(await agent.beginResize('small-1x')).toBeNull();

    world.open('go');
    expect((await agent.cli('env start production')).stdout).toContain('Size: small-1x');
    expect((await agent.ended(runId)).output).toEqual([1, 3]);
  });

  test('is scaled up and down', async () => {
    const { agent } = await deployedAgent(site);
    await agent.cli('env update production --min-replicas 3 --max-replicas 3');
    await agent.settlesAt(3);
    await agent.cli('env update production --min-replicas 1 --max-replicas 1');
    await agent.settlesAt(1);
    expect((await agent.call('listDeployments')).items).toHaveLength(1);
  });

  test('with unfinished runs is deleted only by force, which cancels them; a day later all of it is purged', async () => {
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
    await site.controller.stop();
    await site.controller.start();
    await until(
      () => rowsIn('projects', 'id = $1'),
      (rows) => rows.length === 0,
    );
    expect(await Promise.all(['runs', 'workers', 'artifacts'].map((table) => rowsIn(table)))).toEqual([[], [], []]);
    expect(await site.sql('SELECT FROM steps WHERE run_id = $1', [runId])).toEqual([]);
  });
});
