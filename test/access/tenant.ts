import supertest from 'supertest';
import { Agent, version } from '../support/agent';
import { tokenOf, unique } from '../support/installation';
import { quickMember } from '../support/members';
import { times } from '../support/wait';

const ALL_SCOPES = ['read', 'run', 'deploy', 'secrets', 'worker'];

/** One organization with a bit of everything in it, and every kind of caller that could ask for it. */
export class Tenant {
  static async create(site, world, issuer) {
    const tenant = Object.assign(new Tenant(), { site, world, issuer, org: 'acme' });
    for (const slug of ['acme', 'other']) await site.call('createOrg', { body: { slug } });
    tenant.agent = await Agent.create(site, world, { org: 'acme', concurrency: 20 });
    await tenant.addHistory();
    await tenant.addCallers();
    return tenant;
  }

  async addHistory() {
    const { agent } = this;
    this.oldDeployment = await agent.deploy(version({ prefix: 'old ' }));
    this.deployment = await agent.deploy();
    await agent.settlesAt(1);
    const crashed = await agent.run([{ name: 'crash', does: 'abort', policy: 'default' }]);
    const failed = await agent.run([{ name: 'fail', does: 'throw', amount: 'on purpose' }]);

    this.heldRuns = await Promise.all(times(12, () => agent.submit([{ name: 'pay', policy: 'hold', gate: 'never' }])));
    await Promise.all(this.heldRuns.map((runId) => agent.journalShows(runId, 'running')));
    await agent.signal({ workerId: (await agent.settlesAt(1))[0].id });
    await Promise.all(this.heldRuns.map((runId) => agent.becomes(runId, 'held')));

    this.waitingRunId = await agent.submit([], { startAt: new Date(Date.now() + 86_400_000).toISOString() });

    this.ids = {
      org: 'acme',
      projectId: agent.projectId,
      environment: 'production',
      deploymentId: this.deployment.id,
      runId: failed.id,
      stepId: '0',
      incidentId: crashed.error.incidentId,
    };
  }

  async addCallers() {
    const { site, agent } = this;
    const [sibling, foreign] = [await this.newProject('acme'), await this.newProject('other')];
    const member = (role, projectId) => quickMember(site, 'acme', role, projectId);
    const token = (scopes, fields, projectId = agent.projectId) =>
      site.call('createServiceToken', { projectId, body: { name: unique(), scopes, ...fields } });
    const runToken = async (runId, scopes) => ({
      token: (await site.call('createRunToken', { runId, body: { scopes } })).token,
    });
    const [variables] = (await agent.run([{ name: 'env', does: 'environment' }])).output;

    const callers = (this.callers = {
      viewer: await member('viewer'),
      developer: await member('developer'),
      admin: await member('admin'),
      owner: await member('owner'),
      session: await member('developer'),
      projectAdmin: await member('admin', agent.projectId),
      siblingAdmin: await member('admin', sibling),
      operator: await quickMember(site, 'other', 'viewer'),
      stranger: await quickMember(site, 'other', 'owner'),
      ...Object.fromEntries(await Promise.all(ALL_SCOPES.map(async (scope) => [scope, await token([scope])]))),
      productionToken: await token(ALL_SCOPES, { environment: 'production' }),
      stagingToken: await token(ALL_SCOPES, { environment: 'staging' }),
      siblingToken: await token(ALL_SCOPES, {}, sibling),
      strangerToken: await token(ALL_SCOPES, {}, foreign),
      readRunToken: await runToken(this.ids.runId, ['read']),
      signalRunToken: { ...(await runToken(this.waitingRunId, ['signal'])), ownRunId: this.waitingRunId },
      otherRunToken: await runToken(this.waitingRunId, ['read', 'signal']),
      managedWorker: { token: variables.BERTHAGE_WORKER_TOKEN },
      revoked: await site.call('createKey', { body: { name: 'revoked' } }),
      expired: await site.call('createKey', { body: { name: 'expired', expiresAt: '2999-01-01T00:00:00Z' } }),
      none: {},
    });
    callers.viewerKey = await site.call('createKey', { body: { name: 'of an owner and operator', role: 'viewer' } });
    await site.call('addOperator', { body: { userId: callers.operator.id } });
    await site.call('revokeKey', { keyId: callers.revoked.id });
    await site.sql('UPDATE credentials SET expires_at = now() WHERE id = $1', [callers.expired.id]);

    const { email, password } = callers.session;
    const signedIn = await supertest(site.url).post('/v1/auth/sign-in').send({ email, password });
    callers.session.cookie = signedIn.headers['set-cookie'][0].split(';')[0];
    this.bystander = await member('viewer');
    this.ids.userId = this.bystander.id;
  }

  call(name, request) {
    return this.site.call(name, { ...this.ids, ...request });
  }

  async newProject(org) {
    return (await this.site.call('createProject', { org, body: { slug: `p-${unique()}` } })).id;
  }

  async invite(email, role = 'viewer', org = 'acme') {
    const { id, url } = await this.site.call('createInvitation', { org, body: { email, role } });
    return { id, token: tokenOf(url) };
  }

  async join(person, org, role) {
    await person.client.call('acceptInvitation', {
      body: { token: (await this.invite(person.email, role, org)).token },
    });
  }

  /** An organization that the person owns. */
  async newOrg(person) {
    const { slug } = await this.site.call('createOrg', { body: { slug: `o-${unique()}` } });
    await this.join(person, slug, 'owner');
    return slug;
  }

  get trust() {
    return { name: 'ci', issuer: this.issuer.url, claims: { repository_id: '74' }, scopes: ['deploy'] };
  }

  newDeviceLogin() {
    return this.site.call('startDeviceLogin', { body: { keyName: 'laptop' } });
  }
}
