import { describe, expect, test } from 'vitest';
import { version } from '../support/agent';
import { deployedAgent, newAgent, useSharedInstallation } from '../support/fixtures';
import { sourcesOf } from '../support/sizes';
import { until } from '../support/wait';

const site = useSharedInstallation();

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

test('the default cannot be retired, a request cannot pass its ceiling, and an unknown size lists the known', async () => {
  const { agent } = await newAgent(site);
  expect((await agent.refusal('updateSize', { name: 'small-2x', body: { offered: false } })).code).toBe(
    'INVALID_STATE',
  );
  expect((await agent.refusal('updateSize', { name: 'micro', body: { memoryRequestMib: 512 } })).errors[0].field).toBe(
    'memoryRequestMib',
  );
  expect(await agent.refusal('setEnvironmentSize', { body: { size: 'huge' } })).toMatchObject({
    code: 'SIZE_UNKNOWN',
    detail: expect.stringContaining('medium-2x'),
  });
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

test('an environment that is stopped counts nothing, remembers a size, and keeps its runs for the start', async () => {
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
