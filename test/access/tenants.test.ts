import pg from 'pg';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { agentFolder, version } from '../support/agent';
import { deployedAgent, http, isAlive, newAgent, useInstallation } from '../support/fixtures';
import { tokenOf, unique } from '../support/installation';
import { until } from '../support/wait';

const site = useInstallation({ roles: ['api', 'api', 'controller'] });
const codeOf = (promise) =>
  promise.then(
    () => 'accepted',
    (error) => error.problem.code,
  );
const newOrg = async () => (await site.call('createOrg', { body: { slug: `o-${unique()}` } })).slug;
const newServiceToken = (agent, scopes, environment) =>
  agent.call('createServiceToken', { body: { name: 'ci', scopes, environment } });

describe('another tenant', () => {
  let stranger;
  beforeAll(async () => (stranger = await site.addMember(await newOrg(), 'owner')));

  test('finds nothing of ours in a list, by a filter or behind a cursor, and cannot use our ids', async () => {
    const { agent, deployment } = await deployedAgent(site);
    const run = await agent.run([{ name: 'crash', does: 'abort', policy: 'default' }]);
    const token = await newServiceToken(agent, ['read']);
    const invitation = await site.call('createInvitation', {
      org: 'default',
      body: { email: 'a@example.com', role: 'admin' },
    });
    const [{ id: workerId }] = await agent.workers('exited');
    const [user, { credential }] = [await site.addMember('default', 'viewer'), await site.call('me')];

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

  test("cannot roll back to our deployment, and a controller's port serves no API", async () => {
    const [{ deployment }, { agent }] = [await deployedAgent(site), await deployedAgent(site, { org: await newOrg() })];
    expect((await agent.refusal('rollBack', { body: { deploymentId: deployment.id } })).code).toBe('NOT_FOUND');
    await http({ url: site.controller.url, token: site.token }).get('/v1/projects').expect(404);
  });
});

describe('a service token', () => {
  test('deploys, promotes and rolls back after its creator is removed, and is audited as itself', async () => {
    const org = await newOrg();
    const { agent } = await newAgent(site, { org });
    const creator = await site.addMember(org, 'admin');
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

test.each(['revoking a token', 'removing a member'])(
  '%s ends its stream and its wait on another process',
  async (how) => {
    const { agent, world } = await deployedAgent(site);
    const { id, token } = await (how === 'revoking a token'
      ? newServiceToken(agent, ['run'])
      : site.addMember('default', 'developer'));
    const moves = [{ name: 'slow', gate: 'later', does: 'return', amount: 'the result' }];
    const there = () => http({ url: site.apis[1].url, token });
    const submitted = there()
      .post(`${agent.path}/runs?wait=50`)
      .send({ workflow: 'script', input: { world: world.url, moves } })
      .then();
    const [{ id: runId }] = await until(
      () => site.client.all('listRuns', { projectId: agent.projectId }),
      (runs) => runs.length === 1,
    );
    const waited = there().get(`/v1/runs/${runId}?wait=50`).then();
    const stream = await fetch(`${site.apis[1].url}/v1/runs/${runId}/events`, {
      headers: { authorization: `Bearer ${token}` },
    });

    await (how === 'revoking a token'
      ? agent.call('revokeServiceToken', { tokenId: id })
      : site.call('removeMember', { org: 'default', userId: id }));
    expect(await stream.text()).toContain('event: run');
    expect((await agent.get(runId)).endedAt).toBeNull();
    world.open('later');
    const status = how === 'revoking a token' ? 401 : 404;
    expect([(await submitted).status, (await waited).status]).toEqual([status, status]);
  },
);

describe('members', () => {
  test('the last owner cannot go, even when two race, and an admin cannot touch owners', async () => {
    const org = await newOrg();
    const [one, two, admin] = [
      await site.addMember(org, 'owner'),
      await site.addMember(org, 'owner'),
      await site.addMember(org, 'admin'),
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
    const org = await newOrg();
    const [{ agent }, { agent: other }] = [await newAgent(site, { org }), await newAgent(site, { org })];
    const member = await site.addMember(org, 'viewer');
    const resize = (client, { projectId }) =>
      codeOf(client.call('setProjectSize', { projectId, body: { size: 'micro' } }));
    expect((await agent.cli(`member set-role ${member.email.toUpperCase()} developer`)).stdout).toMatch(
      /developer +project/,
    );
    expect([await resize(member.client, agent), await resize(member.client, other)]).toEqual(['accepted', 'FORBIDDEN']);

    const elsewhere = await site.call('createKey', { body: { name: 'one organization', org: 'default' } });
    expect(await resize(site.clientFor(elsewhere.token), agent)).toBe('NOT_FOUND');
    const env = { BERTHAGE_TOKEN: (await site.addMember(org, 'admin', agent.projectId)).token };
    expect((await agent.cli(`member remove ${member.email} --yes`, { env })).stdout).toContain('is still viewer');
    expect(await resize(member.client, agent)).toBe('FORBIDDEN');
  });

  test('an invitation works once, for its email, and not after its maker has gone', async () => {
    const org = await newOrg();
    const [admin, invited, other] = [
      await site.addMember(org, 'admin'),
      await site.addMember('default', 'viewer'),
      await site.addMember('default', 'viewer'),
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
    const { agent } = await newAgent(site);
    const { projectId } = agent;
    const { id: userId, client } = await site.addMember('default', 'viewer');
    await agent.call('setProjectRole', { userId, body: { role: 'admin' } });
    const org = ['organizations', (await site.call('getOrg', { org: 'default' })).id];
    const asked = () => client.call(name, { projectId, userId, ...request });
    expect(await overtake(org, asked, 'DELETE FROM roles WHERE project_id = $1', [projectId])).toBe('FORBIDDEN');
  });

  test('makes no key for an account that was reset meanwhile', async () => {
    const { id, client } = await site.addMember('default', 'viewer');
    const asked = () => client.call('createKey', { body: { name: 'kept' } });
    const revocation = 'UPDATE credentials SET revoked_at = now() WHERE user_id = $1';
    expect(await overtake(['users', id], asked, revocation, [id])).toBe('UNAUTHENTICATED');
  });
});

describe('an organization', () => {
  test('that is suspended loses its workers and credentials and keeps its runs, which finish once it is resumed', async () => {
    const org = await newOrg();
    const { agent, world } = await deployedAgent(site, { org, drainGraceMs: 0 });
    const member = await site.addMember(org, 'owner');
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
    expect([run.status, run.attempts.map(({ endReason }) => endReason)]).toEqual([
      'completed',
      ['planned', 'finished'],
    ]);
  });

  test('is deleted with its projects, workers and tokens; its name is free again, and its audit log stays', async () => {
    const org = await newOrg();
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
});

describe('the audit log', () => {
  test('says who changed what with which key, holds refusals of a size change but no preview, and can be searched', async () => {
    const org = await newOrg();
    const { agent } = await newAgent(site, { org, quota: { cpuMillis: 4000, memoryMib: 1024 } });
    const { id: userId, email, client } = await site.addMember(org, 'developer');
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
