import pg from 'pg';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { deployedAgent, http, newAgent, useSharedInstallation } from '../support/fixtures';
import { tokenOf } from '../support/installation';
import { newOrg, quickMember } from '../support/members';
import { until } from '../support/wait';
import { codeOf, newServiceToken } from './requests';

const site = useSharedInstallation();

describe('another tenant', () => {
  let stranger;
  beforeAll(async () => (stranger = await quickMember(site, await newOrg(site), 'owner')));

  test('finds nothing of ours in a list, by a filter or behind a cursor, and cannot use our ids', async () => {
    const { agent, deployment } = await deployedAgent(site);
    const run = await agent.run([{ name: 'crash', does: 'abort', policy: 'default' }]);
    const token = await newServiceToken(agent, ['read']);
    const invitation = await site.call('createInvitation', {
      org: 'default',
      body: { email: 'a@example.com', role: 'admin' },
    });
    const [{ id: workerId }] = await agent.workers('exited');
    const [user, { credential }] = [await quickMember(site, 'default', 'viewer'), await site.call('me')];

    const { client } = stranger;
    const [{ slug: org }] = await client.all('listOrgs', {});
    const { id: projectId } = await client.call('createProject', { org, body: { slug: 'theirs' } });
    const theirs = { org, projectId, environment: 'production' };
    const ours = [agent.projectId, deployment.id, run.id, run.error.incidentId, token.id, invitation.id, user.id];
    const lists = ['Orgs', 'Projects', 'AllEnvironments', 'Incidents', 'Deployments', 'Runs', 'Workers', 'Members'];
    for (const list of [...lists, 'Invitations', 'ServiceTokens', 'Keys']) {
      for (const cursor of [undefined, ...ours.map((id) => `${id}z`)]) {
        const { text } = await client.send(`list${list}`, { ...theirs, query: { cursor } });
        expect([list, ours.filter((id) => text.includes(id))]).toEqual([list, []]);
      }
    }
    for (const [list, query] of [
      ['listIncidents', { project: agent.projectId }],
      ['listAllEnvironments', { project: agent.projectId }],
      ['listProjects', { org: 'default' }],
      ['listAuditEntries', { projectId: agent.projectId }],
      ['listProjectAuditEntries', { projectId: agent.projectId }],
      ['listEnvironmentLogs', { workerId }],
    ])
      expect([list, (await client.call(list, { ...theirs, query })).items]).toEqual([list, []]);

    for (const [name, request] of [
      ['deploy', { body: { artifactId: deployment.artifactId } }],
      ['promote', { body: { deploymentId: deployment.id } }],
      ['createInvitation', { body: { email: 'a@example.com', role: 'admin', projectId: agent.projectId } }],
      ['revokeInvitation', { invitationId: invitation.id }],
      ['revokeServiceToken', { tokenId: token.id }],
      ['revokeKey', { keyId: credential.id }],
      ['createKey', { body: { name: 'key', org: 'default' } }],
      ['setMemberRole', { userId: user.id, body: { role: 'viewer' } }],
      ['setProjectRole', { userId: user.id, body: { role: 'viewer' } }],
      ['leaveOrg', { org: 'default' }],
    ])
      expect([name, await codeOf(client.call(name, { ...theirs, ...request }))]).toEqual([name, 'NOT_FOUND']);
  });
});

describe('a service token', () => {
  test('has no path to a size: not by preview, raw resources or the CLI', async () => {
    const { agent } = await newAgent(site);
    const { token } = await newServiceToken(agent, ['read', 'run', 'deploy', 'secrets', 'worker']);
    const client = site.clientFor(token);
    const { projectId } = agent;
    const refusals = [
      client.call('setProjectSize', { projectId, body: { size: 'micro' }, query: { dryRun: true } }),
      client.call('createEnvironment', {
        projectId,
        body: { name: 'old', legacyResources: { cpuMillis: 500, memoryMib: 512 } },
      }),
    ];
    expect(await Promise.all(refusals.map(codeOf))).toEqual(refusals.map(() => 'SERVICE_TOKEN_CANNOT_RESIZE'));
    expect(
      await agent.cli('worker-size set medium-1x --env production --yes', { env: { BERTHAGE_TOKEN: token } }),
    ).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('A service token cannot change a size'),
    });
  });
});

describe('members', () => {
  test('the last owner cannot go, even when two race, and an admin cannot touch owners', async () => {
    const org = await newOrg(site);
    const [one, two, admin] = [
      await quickMember(site, org, 'owner'),
      await quickMember(site, org, 'owner'),
      await quickMember(site, org, 'admin'),
    ];
    await site.call('leaveOrg', { org });
    for (const [name, request] of [
      ['setMemberRole', { userId: admin.id, body: { role: 'owner' } }],
      ['setMemberRole', { userId: one.id, body: { role: 'viewer' } }],
      ['removeMember', { userId: one.id }],
      ['createInvitation', { body: { email: 'a@example.com', role: 'owner' } }],
    ])
      expect([name, await codeOf(admin.client.call(name, { org, ...request }))]).toEqual([name, 'FORBIDDEN']);

    const outcomes = await Promise.all([one, two].map(({ client }) => codeOf(client.call('leaveOrg', { org }))));
    expect(outcomes.sort()).toEqual(['INVALID_STATE', 'accepted']);
  });

  test('a role is raised for one project, and a key can hold less than its owner', async () => {
    const org = await newOrg(site);
    const [{ agent }, { agent: other }] = [await newAgent(site, { org }), await newAgent(site, { org })];
    const member = await quickMember(site, org, 'viewer');
    const resize = (client, { projectId }) =>
      codeOf(client.call('setProjectSize', { projectId, body: { size: 'micro' } }));
    expect((await agent.cli(`member set-role ${member.email.toUpperCase()} developer`)).stdout).toMatch(
      /developer +project/,
    );
    expect([await resize(member.client, agent), await resize(member.client, other)]).toEqual(['accepted', 'FORBIDDEN']);

    const elsewhere = await site.call('createKey', { body: { name: 'one organization', org: 'default' } });
    expect(await resize(site.clientFor(elsewhere.token), agent)).toBe('NOT_FOUND');
    const env = { BERTHAGE_TOKEN: (await quickMember(site, org, 'admin', agent.projectId)).token };
    expect((await agent.cli(`member remove ${member.email} --yes`, { env })).stdout).toContain('is still viewer');
    expect(await resize(member.client, agent)).toBe('FORBIDDEN');
  });

  test('an invitation works once, for its email, and not after its maker has gone', async () => {
    const org = await newOrg(site);
    const [admin, invited, other] = [
      await quickMember(site, org, 'admin'),
      await quickMember(site, 'default', 'viewer'),
      await quickMember(site, 'default', 'viewer'),
    ];
    const invite = async (client) =>
      tokenOf((await client.call('createInvitation', { org, body: { email: invited.email, role: 'viewer' } })).url);
    const accept = ({ client }, token) => codeOf(client.call('acceptInvitation', { body: { token } }));

    const stashed = await invite(admin.client);
    await site.call('setMemberRole', { org, userId: admin.id, body: { role: 'developer' } });
    expect(await accept(invited, stashed)).toBe('NOT_FOUND');

    const token = await invite(site.client);
    const takeOver = { token, name: 'someone else', password: 'a password of theirs' };
    expect(await codeOf(site.clientFor().call('signUp', { body: takeOver }))).toBe('ALREADY_EXISTS');
    expect([await accept(other, token), await accept(invited, token), await accept(invited, token)]).toEqual([
      'FORBIDDEN',
      'accepted',
      'NOT_FOUND',
    ]);
  });
});

describe('a change that has waited for a lock', () => {
  /** Holds a row until `request` waits for it, then makes `statement` and lets go. */
  async function overtake([table, id], request, statement, values) {
    const holder = new pg.Client(site.databaseUrl);
    await holder.connect();
    onTestFinished(() => holder.end());
    await holder.query('BEGIN');
    await holder.query(`SELECT FROM ${table} WHERE id = $1 FOR NO KEY UPDATE`, [id]);
    const outcome = codeOf(request());
    const blocked = 'SELECT FROM pg_stat_activity WHERE $1 = ANY(pg_blocking_pids(pid))';
    await until(async () => (await site.sql(blocked, [holder.processID])).length > 0);
    await holder.query(statement, values);
    await holder.query('COMMIT');
    return outcome;
  }

  test.each([
    ['setProjectRole', { body: { role: 'admin' } }],
    ['createServiceToken', { body: { name: 'parting gift', scopes: ['deploy'] } }],
  ])('cannot %s once the role is gone', async (name, request) => {
    const slug = await newOrg(site);
    const { agent } = await newAgent(site, { org: slug });
    const { projectId } = agent;
    const { id: userId, client } = await quickMember(site, slug, 'viewer');
    await agent.call('setProjectRole', { userId, body: { role: 'admin' } });
    const org = ['organizations', (await site.call('getOrg', { org: slug })).id];
    const asked = () => client.call(name, { projectId, userId, ...request });
    expect(await overtake(org, asked, 'DELETE FROM roles WHERE project_id = $1', [projectId])).toBe('FORBIDDEN');
  });

  test('makes no key for an account that was reset meanwhile', async () => {
    const { id, client } = await quickMember(site, 'default', 'viewer');
    const asked = () => client.call('createKey', { body: { name: 'kept' } });
    const revocation = 'UPDATE credentials SET revoked_at = now() WHERE user_id = $1';
    expect(await overtake(['users', id], asked, revocation, [id])).toBe('UNAUTHENTICATED');
  });
});

describe('the audit log', () => {
  test('says who changed what with which key, holds refusals of a size change but no preview, and can be searched', async () => {
    const org = await newOrg(site);
    const { agent } = await newAgent(site, { org, quota: { cpuMillis: 4000, memoryMib: 1024 } });
    const { id: userId, email, client } = await quickMember(site, org, 'developer');
    const resize = (size, query) =>
      codeOf(
        client.call('setEnvironmentSize', {
          projectId: agent.projectId,
          environment: 'production',
          body: { size },
          query,
        }),
      );
    await resize('small-1x');
    await resize('medium-2x', { dryRun: true });
    await resize('medium-2x');
    await resize('\0\ud800');

    const who = { userId, actor: email, credentialId: (await client.call('me')).credential.id, address: '127.0.0.1' };
    const query = { actor: email, action: 'set_environment_size' };
    expect((await agent.call('listProjectAuditEntries', { query })).items).toMatchObject([
      { ...who, outcome: 'refused', after: { code: 'SIZE_UNKNOWN' } },
      {
        ...who,
        outcome: 'refused',
        target: 'production',
        after: { code: 'QUOTA_EXCEEDED', request: { size: 'medium-2x' } },
      },
      { ...who, outcome: 'done', target: 'production', before: { size: 'micro' }, after: { size: 'small-1x' } },
    ]);
    expect((await agent.cli(`audit --actor ${email} --since 1h`)).stdout).toContain('size: micro → small-1x');
    expect((await agent.cli('audit list --refused')).stdout.trim().split('\n')).toHaveLength(3);
  });

  test.each(["UPDATE audit_entries SET actor = 'x'", 'DELETE FROM audit_entries', 'TRUNCATE audit_entries'])(
    'refuses %s',
    (statement) => expect(site.sql(statement)).rejects.toThrow('append-only'),
  );
});

test('the CLI prints a new service token alone, lists it by its start, and revokes it by name', async () => {
  const { agent } = await newAgent(site);
  const { stdout } = await agent.cli('token create nightly --scopes run,read --env staging --expires-in 1d');
  expect(stdout).toMatch(/^bth_st_[0-9a-f]{56}\n$/);
  expect((await agent.cli('token list')).stdout).toMatch(
    new RegExp(`nightly +${stdout.slice(0, 11)}… +run,read +staging`),
  );
  await agent.cli('token revoke nightly');
  await http(site, stdout.trim()).get('/v1/me').expect(401);
});
