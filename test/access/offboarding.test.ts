import { expect, test } from 'vitest';
import { newAgent, useSharedInstallation } from '../support/fixtures';
import { tokenOf, unique } from '../support/installation';
import { loopbackServer } from '../support/loopback-server';
import { newOrg, quickMember } from '../support/members';
import { codeOf } from './requests';

const site = useSharedInstallation();

async function team(role) {
  const org = await newOrg(site);
  const { agent } = await newAgent(site, { org });
  return { org, agent, projectId: agent.projectId, member: await quickMember(site, org, role) };
}

test.each([
  ['removeMember', undefined, ['NOT_FOUND', 'NOT_FOUND']],
  ['leaveOrg', undefined, ['NOT_FOUND', 'NOT_FOUND']],
  ['setMemberRole', { role: 'viewer' }, ['NOT_FOUND', 'accepted']],
  ['setProjectRole', { role: 'viewer' }, ['accepted', 'NOT_FOUND']],
  ['clearProjectRole', undefined, ['accepted', 'NOT_FOUND']],
])('%s withdraws the invitations that would undo it, and no others', async (operation, body, outcomes) => {
  const { org, projectId, member } = await team('developer');
  await site.call('setProjectRole', { projectId, userId: member.id, body: { role: 'admin' } });
  const invite = async (org, email, projectId) =>
    tokenOf((await site.call('createInvitation', { org, body: { email, role: 'admin', projectId } })).url);
  const tokens = [await invite(org, member.email), await invite(org, member.email.toUpperCase(), projectId)];
  const unrelated = [await invite(await newOrg(site), member.email), await invite(org, 'other@example.com')];

  const { client } = operation === 'leaveOrg' ? member : site;
  await client.call(operation, { org, projectId, userId: member.id, body });
  const codes = (name, all) => Promise.all(all.map((token) => codeOf(member.client.call(name, { body: { token } }))));
  expect(await codes('acceptInvitation', tokens)).toEqual(outcomes);
  expect(await codes('readInvitation', unrelated)).toEqual(['accepted', 'accepted']);
});

test('removal lists all that a member leaves behind and that still works, with commands that end it', async () => {
  const { org, agent, projectId, member } = await team('admin');
  const her = (name, request) => member.client.call(name, { projectId, ...request });
  const token = (name, expiresAt) => her('createServiceToken', { body: { name, scopes: ['read'], expiresAt } });
  const expiring = await token('expired', new Date(Date.now() + 60_000).toISOString());
  await token('pipeline');
  const receiver = async () => `${await loopbackServer((_, response) => response.end())}/`;
  const [hers, ours] = [await receiver(), await receiver()];
  await her('createWebhook', { body: { url: hers } });
  await agent.call('createWebhook', { body: { url: ours } });
  for (const [environment, url] of Object.entries({ kept: `${hers}other`, moved: ours })) {
    await agent.call('createEnvironment', { body: { name: environment, hosting: 'serverless' } });
    await her('setEndpoint', { environment, body: { url: hers } });
    await agent.call('setEndpoint', { environment, body: { url } });
  }
  const secrets = ['KNOWN', 'ROTATED'].map((name) => ({ name, value: 'value' }));
  await her('importEnvironmentSecrets', { environment: 'production', body: { secrets } });
  await agent.call('setEnvironmentSecret', { environment: 'production', name: 'ROTATED', body: { value: 'new' } });
  await site.sql(`UPDATE credentials SET expires_at = now() - interval '1 minute' WHERE id = $1`, [expiring.id]);

  // The audit log has nothing on this one, as for a webhook whose entry has expired.
  await site.sql(`INSERT INTO webhooks (id, project_id, url, sealed_secret) VALUES ($1, $2, $3, '')`, [
    `whk_z${unique()}`,
    projectId,
    `${ours}old`,
  ]);

  const { stdout } = await site.cli(`member remove ${member.email} --org ${org} --yes`);
  expect(stdout.match(/(?<=^ {2})\S.*/gm)).toEqual([
    'Service token pipeline',
    `Webhook to ${hers}`,
    `Webhook to ${ours}old`,
    `Endpoint of kept, at ${hers}other`,
    'Secret KNOWN, whose value they may know',
  ]);
  for (const command of stdout.match(/(?<= {4}berthage ).*/g)) {
    const yes = command.startsWith('webhook') ? ' --yes' : '';
    expect(await site.cli(command + yes, { input: 'another value' }), command).toMatchObject({ code: 0 });
  }
});
