// What people read names people, projects, workflows and code, and does not leave them with an id.
import { expect, test } from 'vitest';
import { Agent } from '../support/agent';
import { useSharedInstallation } from '../support/fixtures';
import { newOrg, quickMember } from '../support/members';
import { scriptedWorkers } from '../support/scripted-worker';

const site = useSharedInstallation();

async function ownProject() {
  const org = await newOrg(site);
  const owner = await quickMember(site, org, 'owner');
  const asOwner = Object.assign(Object.create(site), { client: owner.client, token: owner.token });
  return { org, owner, agent: await Agent.create(asOwner, undefined, { org, slug: 'refunds' }) };
}

test('the audit log names targets and projects, and is searched by parts of names', async () => {
  const { org, owner, agent } = await ownProject();
  const member = await quickMember(site, org, 'viewer');
  await agent.call('setProjectRole', { userId: member.id, body: { role: 'admin' } });
  await agent.call('createServiceToken', { body: { name: 'Nightly 100%', scopes: ['read'] } });
  await agent.call('setProjectSize', { body: { size: 'micro' } });
  const found = async (search) => (await owner.client.call('listAuditEntries', { org, query: { search } })).items;

  expect(await found(`PROJECT role ${member.email.slice(2, 10)}`)).toMatchObject([
    { target: member.id, targetName: member.email, org, project: 'refunds', credentialName: 'test' },
  ]);
  expect(await found('nightly')).toMatchObject([{ action: 'create_service_token', targetName: 'Nightly 100%' }]);
  expect(await found('fund set_project_size')).toMatchObject([{ target: agent.projectId, targetName: 'refunds' }]);
  expect([(await found('%')).length, await found('n_ghtly'), await found('\\')]).toEqual([1, [], []]);

  const { stdout } = await agent.site.cli(['audit', '--org', org, '--search', 'project role']);
  expect(stdout).toMatch(new RegExp(`set_project_role +${org}/refunds +${member.email}`));
  expect((await agent.site.cli(`member list --org ${org}`)).stdout).toContain(`admin of ${org}/refunds`);
});

test("a secret that is named like a stranger's id does not reveal who that is", async () => {
  const [{ agent }, { owner: stranger }] = [await ownProject(), await ownProject()];
  await agent.call('setProjectSecret', { name: stranger.id, body: { value: 'value' } });
  const { items } = await agent.call('listProjectAuditEntries', { query: { target: stranger.id } });
  expect(items).toMatchObject([{ targetName: null }]);
});

test("a project's workflows are listed once each, and no other project's", async () => {
  const [{ agent }, { agent: other }] = [await scriptedWorkers(site, 0), await scriptedWorkers(site, 0)];
  const submit = (to, ...names) =>
    to.call('submitRunBatch', { body: { runs: names.map((workflow) => ({ workflow })) } });
  expect(await agent.call('listWorkflows')).toEqual({ names: [], isCapped: false });
  await submit(agent, 'triage', 'refund', 'triage');
  await submit(other, 'secret');
  expect(await agent.call('listWorkflows')).toEqual({ names: ['refund', 'triage'], isCapped: false });
});
