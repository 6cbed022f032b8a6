import { describe, expect, test } from 'vitest';
import { agentFolder, version } from '../support/agent';
import { deployedAgent, isAlive, newAgent, useSharedInstallation } from '../support/fixtures';
import { newOrg, quickMember } from '../support/members';
import { until } from '../support/wait';
import { codeOf, newServiceToken } from './requests';

const site = useSharedInstallation();

test('another tenant cannot roll back to our deployment', async () => {
  const [{ deployment }, { agent }] = [
    await deployedAgent(site),
    await deployedAgent(site, { org: await newOrg(site) }),
  ];
  expect((await agent.refusal('rollBack', { body: { deploymentId: deployment.id } })).code).toBe('NOT_FOUND');
});

describe('a service token', () => {
  test('deploys, promotes and rolls back after its creator is removed, and is audited as itself', async () => {
    const org = await newOrg(site);
    const { agent } = await newAgent(site, { org });
    const creator = await quickMember(site, org, 'admin');
    const body = { name: 'pipeline', scopes: ['deploy'] };
    const { id, token } = await creator.client.call('createServiceToken', { projectId: agent.projectId, body });
    const removal = await site.cli(`member remove ${creator.email} --org ${org} --yes`);
    expect(removal.stdout).toContain(`berthage token revoke ${id} --project ${agent.projectId}`);

    const inCi = async (args) => {
      const { code, stdout, stderr } = await site.cli(`${args} --json`, { env: { BERTHAGE_TOKEN: token } });
      expect([code, stderr]).toEqual([0, expect.any(String)]);
      return JSON.parse(stdout);
    };
    const first = await agent.deploy();
    const preview = await inCi(`deploy ${agentFolder(site, version({ prefix: 'new ' }))}`);
    const promoted = await inCi(`deployment promote ${preview.id} --env production`);
    const back = await inCi('deployment rollback --env production');
    expect([promoted, back]).toMatchObject([
      { status: 'active', artifactId: preview.artifactId, size: { name: 'micro' }, createdBy: id },
      { status: 'active', artifactId: first.artifactId },
    ]);
    const { items } = await site.call('listAuditEntries', { org, query: { credentialId: id } });
    expect(items.map(({ action, actor, userId }) => [action, actor, userId])).toEqual(
      ['roll_back', 'promote', 'deploy', 'upload_artifact'].map((action) => [action, 'pipeline', null]),
    );
    expect((await agent.call('listServiceTokens')).items).toMatchObject([{ id, lastUsedAt: expect.any(String) }]);
  });

  test('of one environment lists only that one, and ends with it', async () => {
    const { agent } = await deployedAgent(site);
    await agent.run([{ name: 'crash', does: 'abort', policy: 'default' }]);
    const counts = async (environment) => {
      const client = site.clientFor((await newServiceToken(agent, ['read'], environment)).token);
      const lists = ['listRuns', 'listIncidents', 'listAllEnvironments'];
      return Promise.all(lists.map(async (list) => (await client.all(list, { projectId: agent.projectId })).length));
    };
    expect([await counts('production'), await counts('staging'), await counts()]).toEqual([
      [1, 1, 1],
      [0, 0, 1],
      [1, 1, 3],
    ]);

    const failed = await agent.deploy(version({ atStartUp: `() => { throw new Error('of production'); }` }));
    const seenFrom = async (environment) => {
      const client = site.clientFor((await newServiceToken(agent, ['deploy'], environment)).token);
      const { text } = await client.send('listDeployments', {
        projectId: agent.projectId,
        query: { environment: 'production' },
      });
      return (text + (await client.send('getDeployment', { deploymentId: failed.id })).text).includes('of production');
    };
    expect([await seenFrom('production'), await seenFrom('staging')]).toEqual([true, false]);

    const staging = site.clientFor((await newServiceToken(agent, ['read'], 'staging')).token);
    expect((await staging.call('listIncidents', { query: { environment: 'production' } })).items).toEqual([]);
    await agent.in('staging').call('deleteEnvironment');
    await agent.call('createEnvironment', { body: { name: 'staging' } });
    expect(await codeOf(staging.call('me'))).toBe('UNAUTHENTICATED');
  });
});

test('an organization that is suspended loses its workers and credentials and keeps its runs, which finish once it is resumed', async () => {
  const org = await newOrg(site);
  const { agent, world } = await deployedAgent(site, { org, drainGraceMs: 0 });
  const member = await quickMember(site, org, 'owner');
  const ci = site.clientFor((await newServiceToken(agent, ['read'])).token);
  const runId = await agent.submit([{ name: 'first' }, { name: 'second', gate: 'later' }]);
  await agent.journalShows(runId, 'completed', 'running');
  const [{ pid }] = await agent.settlesAt(1);

  expect((await site.cli(`admin org update ${org} --suspend`)).stdout).toContain('suspended');
  await until(() => !isAlive(pid));
  await until(
    async () =>
      (await site.sql('SELECT FROM workers WHERE project_id = $1 AND runs_at_exit IS NULL', [agent.projectId]))
        .length === 0,
  );
  const refused = [member.client.call('getRun', { runId }), ci.call('getRun', { runId }), ci.call('me')];
  expect(await Promise.all(refused.map(codeOf))).toEqual(refused.map(() => 'ORG_SUSPENDED'));
  expect(await member.client.all('listProjects', {})).toEqual([]);
  expect(await member.client.call('getOrg', { org })).toMatchObject({ suspended: true });

  world.open('later');
  await site.cli(`admin org update ${org} --resume`);
  const run = await agent.ended(runId);
  expect([run.status, run.attempts.map(({ endReason }) => endReason)]).toEqual(['completed', ['planned', 'finished']]);
});

test('an organization is deleted with its projects, workers and tokens; its name is free again, and its audit log stays', async () => {
  const org = await newOrg(site);
  const { agent } = await deployedAgent(site, { org });
  const { id: orgId } = await site.call('getOrg', { org });
  const ci = site.clientFor((await newServiceToken(agent, ['read'])).token);
  await agent.submit([{ name: 'stuck', gate: 'never' }]);
  const [{ pid }] = await agent.settlesAt(1);

  expect(await site.cli(`org delete ${org}`)).toMatchObject({ code: 2 });
  expect(await site.cli(`org delete ${org} --yes`)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('unfinished runs'),
  });
  expect(await site.cli(`org delete ${org} --yes --force`)).toMatchObject({ code: 0 });
  await until(() => !isAlive(pid));
  expect([await codeOf(ci.call('me')), await codeOf(agent.call('getProject'))]).toEqual([
    'UNAUTHENTICATED',
    'NOT_FOUND',
  ]);

  await site.call('createOrg', { body: { slug: org } });
  expect((await site.call('listAuditEntries', { org })).items.map(({ action }) => action)).toEqual(['create_org']);
  expect((await site.cli(`audit --all --target ${orgId}`)).stdout).toMatch(/delete_org.*\n.*create_org/);
});
