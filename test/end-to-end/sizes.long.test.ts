import { describe, expect, test } from 'vitest';
import { version } from '../support/agent';
import { deployedAgent, newAgent, useSharedInstallation } from '../support/fixtures';
import { until } from '../support/wait';

const site = useSharedInstallation();

test('a refusal by the quota gives the numbers, and each fix that it prints works', async () => {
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

describe('moving code', () => {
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
});

test('an environment is scaled up and down', async () => {
  const { agent } = await deployedAgent(site);
  await agent.cli('env update production --min-replicas 3 --max-replicas 3');
  await agent.settlesAt(3);
  await agent.cli('env update production --min-replicas 1 --max-replicas 1');
  await agent.settlesAt(1);
  expect((await agent.call('listDeployments')).items).toHaveLength(1);
});
