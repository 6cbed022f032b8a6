// Who may call each route, written down apart from the product's own table so that a slip in one shows against the other.
import { buffer } from 'node:stream/consumers';
import { create } from 'tar';
import { agentFolder } from '../support/agent';
import { tokenOf, unique } from '../support/installation';
import { quickMember } from '../support/members';

const ORG_ADMINS = ['admin', 'owner'];
const ADMINS = [...ORG_ADMINS, 'projectAdmin'];
const DEVELOPERS = [...ADMINS, 'developer', 'session'];
const VIEWERS = [...DEVELOPERS, 'viewer', 'viewerKey'];
const ORG_VIEWERS = VIEWERS.filter((who) => who !== 'projectAdmin');
const PEOPLE = [...DEVELOPERS, 'viewer', 'siblingAdmin', 'operator', 'stranger'];
const TOKENS = ['read', 'run', 'deploy', 'secrets', 'worker', 'productionToken', 'stagingToken'];
const SIGNED_IN = [...PEOPLE, 'viewerKey', ...TOKENS, 'siblingToken', 'strangerToken'];
const OPERATOR = ['operator'];
const PUBLIC = 'public';

const KNOW_THE_PROJECT = [...VIEWERS, ...TOKENS, 'operator'];
const KNOW_THE_ORG = [...KNOW_THE_PROJECT, 'siblingAdmin', 'siblingToken'];
/** The routes are asked about production, so the token of staging is in only where the whole project is meant. */
const inProduction = (people, ...scopes) => [...people, ...scopes, 'productionToken'];
const INSPECTORS = [...inProduction(VIEWERS, 'read', 'deploy'), 'stagingToken'];
const READERS = inProduction(VIEWERS, 'read');
const RUN_READERS = inProduction(VIEWERS, 'read', 'run');
const ROLLOUT_READERS = inProduction(VIEWERS, 'read', 'deploy');
const RUNNERS = inProduction(DEVELOPERS, 'run');
/** This token is of the run that the routes are asked about. The two other run tokens are of another run. */
const WITH_RUN_TOKEN = [...RUN_READERS, 'readRunToken'];
const DEPLOYERS = inProduction(DEVELOPERS, 'deploy');

const slug = () => `x-${unique()}`;
const email = () => `${unique()}@example.com`;
const password = 'a long enough password';
const resources = { cpuMillis: 16_000, memoryMib: 32_768 };
const quietly = { name: 'KEY', query: { restart: false } };
const importQuietly = () => ({ query: { restart: false }, body: { secrets: [{ name: 'KEY', value: 'value' }] } });
const deviceLogin = async (tenant) => ({ userCode: (await tenant.newDeviceLogin()).userCode });
const schedule = { name: 'yearly', body: { cron: '@yearly', workflow: 'echo', paused: true } };
const sized = { may: DEVELOPERS, isSize: true };
/** The name is refused before any connection is made. */
const nowhere = { url: 'https://localhost:1/' };
const webhook = async (t) => ({ webhookId: (await t.call('createWebhook', { body: nowhere })).id });
const unmanaged = async (t, hosting) =>
  (t[hosting] ??= (await t.call('createEnvironment', { body: { name: hosting, hosting } })).name);
async function endpoint(t) {
  const environment = await unmanaged(t, 'serverless');
  await t.call('setEndpoint', { environment, body: nowhere });
  return { environment };
}
const noRuns = { query: { environment: 'production', tag: 'none' } };
const bulkAction = async (t) => ({ bulkActionId: (t.bulkActionId ??= (await t.call('cancelRuns', noRuns)).id) });
const asWorker = { may: ['managedWorker'], answers: 400, changes: false };

/**
 * `may` lists the callers who get in. `ask` gives the parameters and body of a request; `fresh` adds to them what an
 * allowed caller uses up. `changes: false` marks a POST that changes nothing. The routes are walked in this order.
 */
export const rules = {
  health: { may: PUBLIC },
  readiness: { may: PUBLIC },
  workerRegister: asWorker,
  workerHeartbeat: asWorker,
  workerClaim: asWorker,
  workerJournal: asWorker,
  workerRecord: asWorker,
  workerOutcomes: asWorker,
  workerEmit: asWorker,
  workerWarn: asWorker,
  workerDescribe: asWorker,
  workerReportMemory: asWorker,
  // The unknown field keeps the worker, whose token the other rules need, from being replaced.
  workerDrain: { ...asWorker, ask: () => ({ body: { unknown: true } }) },
  workerLeave: asWorker,

  getSignInMethods: { may: PUBLIC },
  startOidc: { may: PUBLIC, answers: 409, changes: false },
  finishOidc: { may: PUBLIC, answers: 303 },
  signIn: { may: PUBLIC, ask: ({ bystander: { email, password } }) => ({ body: { email, password } }) },
  signInByLink: {
    may: PUBLIC,
    ask: async (t) => ({ body: { token: tokenOf((await t.call('createSignInLink')).url) } }),
  },
  resetPassword: {
    may: PUBLIC,
    ask: async (t) => ({ body: { token: tokenOf((await t.call('createPasswordReset')).url), password } }),
  },
  readInvitation: {
    may: PUBLIC,
    changes: false,
    ask: async (t) => ({ body: { token: (await t.invite(email())).token } }),
  },
  signUp: {
    may: PUBLIC,
    ask: async (t) => ({ body: { token: (await t.invite(email())).token, name: 'new', password } }),
  },
  startDeviceLogin: { may: PUBLIC, ask: () => ({ body: { keyName: 'laptop' } }) },
  collectDeviceLogin: {
    may: PUBLIC,
    async ask(t) {
      const { userCode, deviceCode } = await t.newDeviceLogin();
      await t.call('approveDeviceLogin', { userCode });
      return { body: { deviceCode } };
    },
  },
  exchangeToken: {
    may: PUBLIC,
    async ask(t) {
      const { id } = await t.call('createTrust', { body: t.trust });
      return { body: { trustId: id, idToken: await t.issuer.sign({ aud: id }) } };
    },
  },

  me: { may: SIGNED_IN },
  updateMe: { may: PEOPLE, ask: () => ({ body: { name: 'renamed' } }) },
  setPassword: { may: PEOPLE, ask: (_, who) => ({ body: { password, currentPassword: who.password } }) },
  listKeys: { may: PEOPLE },
  createKey: { may: PEOPLE, ask: () => ({ body: { name: 'key' } }) },
  revokeKey: {
    may: PEOPLE,
    fresh: async (_, who) => ({ keyId: (await who.client.call('createKey', { body: { name: 'key' } })).id }),
  },
  createSignInLink: { may: PEOPLE },
  getDeviceLogin: { may: PEOPLE, fresh: deviceLogin },
  approveDeviceLogin: { may: PEOPLE, fresh: deviceLogin },
  denyDeviceLogin: { may: PEOPLE, fresh: deviceLogin },
  acceptInvitation: {
    may: PEOPLE,
    fresh: async (t, who) => ({ body: { token: (await t.invite(who.email, 'viewer', 'default')).token } }),
  },
  leaveOrg: { may: PEOPLE, isOwnAccount: true, ask: () => ({ org: 'default' }) },

  listSizes: { may: SIGNED_IN },
  createSize: { may: OPERATOR, isSize: true, ask: () => ({ body: { name: slug(), cpuMillis: 100, memoryMib: 128 } }) },
  updateSize: { may: OPERATOR, isSize: true, ask: () => ({ name: 'micro', body: { label: 'Micro' } }) },
  listPlans: { may: SIGNED_IN },
  putPlan: { may: OPERATOR, ask: () => ({ name: 'large', body: { ...resources, maxProjects: 100 } }) },
  listUsers: { may: OPERATOR },
  createPasswordReset: { may: OPERATOR },
  listOperators: { may: OPERATOR },
  addOperator: { may: OPERATOR, ask: ({ ids: { userId } }) => ({ body: { userId } }) },
  removeOperator: { may: OPERATOR },
  listAllAuditEntries: { may: OPERATOR },
  listWarnings: { may: OPERATOR },
  getSecretKeys: { may: OPERATOR },
  rotateSecretKey: { may: OPERATOR },

  listOrgs: { may: SIGNED_IN },
  createOrg: { may: OPERATOR, ask: () => ({ body: { slug: slug() } }) },
  getOrg: { may: KNOW_THE_ORG },
  updateOrg: { may: OPERATOR, ask: () => ({ body: { plan: 'default' } }) },
  deleteOrg: { may: ['owner', 'operator'], fresh: async (t) => ({ org: await t.newOrg(t.callers.owner) }) },
  listAuditEntries: { may: ORG_ADMINS },
  listMembers: { may: ORG_VIEWERS },
  setMemberRole: { may: ORG_ADMINS, ask: () => ({ body: { role: 'viewer' } }) },
  removeMember: { may: ORG_ADMINS, fresh: async (t) => ({ userId: (await quickMember(t.site, 'acme', 'viewer')).id }) },
  listInvitations: { may: ORG_ADMINS },
  createInvitation: { may: ORG_ADMINS, ask: () => ({ body: { email: email(), role: 'viewer' } }) },
  revokeInvitation: { may: ORG_ADMINS, fresh: async (t) => ({ invitationId: (await t.invite(email())).id }) },

  listProjects: { may: SIGNED_IN },
  listOrgProjects: { may: KNOW_THE_ORG },
  createProject: { may: ORG_ADMINS, ask: () => ({ body: { slug: slug() } }) },
  getProject: { may: KNOW_THE_PROJECT },
  deleteProject: {
    may: ADMINS,
    async fresh(t) {
      const projectId = await t.newProject('acme');
      await t.call('setProjectRole', { projectId, userId: t.callers.projectAdmin.id, body: { role: 'admin' } });
      return { projectId };
    },
  },
  getQuota: { may: KNOW_THE_PROJECT },
  setQuota: { may: OPERATOR, ask: () => ({ body: resources }) },
  clearQuota: { may: OPERATOR },
  listProjectAuditEntries: { may: ADMINS },
  listProjectMembers: { may: VIEWERS },
  setProjectRole: { may: ADMINS, ask: () => ({ body: { role: 'developer' } }) },
  clearProjectRole: {
    may: ADMINS,
    fresh: (t) => t.call('setProjectRole', { body: { role: 'developer' } }).then(() => ({})),
  },
  listServiceTokens: { may: ADMINS },
  createServiceToken: { may: ADMINS, ask: () => ({ body: { name: 'ci', scopes: ['read'] } }) },
  revokeServiceToken: {
    may: ADMINS,
    fresh: async (t) => ({
      tokenId: (await t.call('createServiceToken', { body: { name: 'ci', scopes: ['read'] } })).id,
    }),
  },
  listTrusts: { may: ADMINS },
  createTrust: { may: ADMINS, ask: (t) => ({ body: t.trust }) },
  deleteTrust: { may: ADMINS, fresh: async (t) => ({ trustId: (await t.call('createTrust', { body: t.trust })).id }) },

  listProjectSecrets: { may: [...VIEWERS, 'read', 'secrets'] },
  importProjectSecrets: { may: [...DEVELOPERS, 'secrets'], ask: importQuietly },
  setProjectSecret: { may: [...DEVELOPERS, 'secrets'], ask: () => ({ ...quietly, body: { value: 'value' } }) },
  deleteProjectSecret: {
    may: [...DEVELOPERS, 'secrets'],
    fresh: (t) => t.call('setProjectSecret', { ...quietly, body: { value: 'value' } }).then(() => quietly),
  },
  listEnvironmentSecrets: { may: inProduction(VIEWERS, 'read', 'secrets') },
  importEnvironmentSecrets: { may: inProduction(DEVELOPERS, 'secrets'), ask: importQuietly },
  setEnvironmentSecret: {
    may: inProduction(DEVELOPERS, 'secrets'),
    ask: () => ({ ...quietly, body: { value: 'value' } }),
  },
  deleteEnvironmentSecret: {
    may: inProduction(DEVELOPERS, 'secrets'),
    fresh: (t) => t.call('setEnvironmentSecret', { ...quietly, body: { value: 'value' } }).then(() => quietly),
  },

  listAllEnvironments: { may: SIGNED_IN },
  listEnvironments: { may: INSPECTORS },
  createEnvironment: { may: ADMINS, ask: () => ({ body: { name: slug() } }) },
  getEnvironment: { may: INSPECTORS },
  updateEnvironment: { may: DEPLOYERS, ask: () => ({ body: { concurrency: 20 } }) },
  deleteEnvironment: {
    may: ADMINS,
    fresh: async (t) => ({ environment: (await t.call('createEnvironment', { body: { name: slug() } })).name }),
  },
  stopEnvironment: { may: DEPLOYERS },
  startEnvironment: { may: DEPLOYERS },

  getSizeSettings: { may: INSPECTORS },
  setProjectSize: { ...sized, ask: () => ({ body: { size: 'micro' } }) },
  clearProjectSize: sized,
  clearEnvironmentSize: sized,
  setEnvironmentSize: { ...sized, ask: () => ({ body: { size: 'micro' } }) },
  setEscalation: { ...sized, ask: () => ({ body: { maxSize: 'small-1x' } }) },
  clearEscalation: sized,

  uploadArtifact: {
    may: [...DEPLOYERS, 'stagingToken'],
    ask: async ({ site }) => ({ body: await buffer(create({ cwd: agentFolder(site), gzip: true }, ['.'])) }),
  },
  deploy: { may: DEPLOYERS, ask: ({ deployment: { artifactId } }) => ({ body: { artifactId } }) },
  promote: { may: DEPLOYERS, ask: ({ deployment }) => ({ body: { deploymentId: deployment.id } }) },
  rollBack: { may: DEPLOYERS, ask: ({ deployment }) => ({ body: { deploymentId: deployment.id } }) },
  listDeployments: { may: INSPECTORS },
  getDeployment: { may: INSPECTORS },
  listDeploymentLogs: { may: ROLLOUT_READERS },
  retireDeployment: { may: DEPLOYERS, ask: ({ oldDeployment }) => ({ deploymentId: oldDeployment.id }) },
  listWorkers: { may: ROLLOUT_READERS },
  listEnvironmentLogs: { may: READERS },

  startExperiment: { may: RUNNERS, ask: () => ({ body: { workflow: 'echo', inputs: [1] } }) },
  submitRun: { may: RUNNERS, ask: () => ({ body: { workflow: 'echo' } }) },
  submitRunBatch: { may: RUNNERS, ask: () => ({ body: { runs: [{ workflow: 'echo' }] } }) },
  setSchedule: { may: RUNNERS, ask: () => schedule },
  listSchedules: { may: RUN_READERS },
  getSchedule: { may: RUN_READERS, ask: () => ({ name: schedule.name }) },
  pauseSchedule: { may: RUNNERS, ask: () => ({ ...schedule, body: { paused: true } }) },
  deleteSchedule: { may: RUNNERS, fresh: (t) => t.call('setSchedule', schedule).then(({ name }) => ({ name })) },
  listRuns: { may: READERS, ask: () => ({ query: { environment: 'production' } }) },
  retryRuns: { may: RUNNERS, ask: () => noRuns },
  cancelRuns: { may: RUNNERS, ask: () => noRuns },
  getBulkAction: { may: RUN_READERS, ask: bulkAction },
  stopBulkAction: { may: RUNNERS, ask: bulkAction },
  listWorkflows: { may: [...VIEWERS, 'read'] },
  getBacklog: { may: INSPECTORS },
  listMemoryNeeds: { may: READERS },
  resetMemoryNeeds: { may: DEPLOYERS },
  getRun: { may: WITH_RUN_TOKEN },
  followRun: { may: WITH_RUN_TOKEN },
  listSteps: { may: WITH_RUN_TOKEN },
  getStep: { may: WITH_RUN_TOKEN },
  createRunToken: { may: RUN_READERS },
  listRunLogs: { may: READERS },
  cancelRun: {
    may: RUNNERS,
    fresh: async ({ agent }) => ({ runId: await agent.submit([{ name: 'wait', gate: 'never' }]) }),
  },
  retryRun: { may: RUNNERS, ask: () => ({ body: { fromStart: true } }) },
  signalRun: {
    may: [...RUNNERS, 'signalRunToken'],
    ask: (t, caller) => ({ body: { name: 'approval' }, runId: caller.ownRunId }),
    fresh: (t) => ({ runId: t.waitingRunId }),
  },
  resolveStep: {
    may: RUNNERS,
    ask: () => ({ body: { outcome: 'failed' } }),
    fresh: (t) => ({ runId: t.heldRuns.pop() }),
  },
  listIncidents: { may: SIGNED_IN },
  getIncident: { may: READERS },
  retryIncident: { may: RUNNERS },
  fixIncident: { may: RUNNERS },
  closeIncident: { may: RUNNERS },

  listWebhooks: { may: ADMINS },
  createWebhook: { may: ADMINS, ask: () => ({ body: nowhere }) },
  deleteWebhook: { may: ADMINS, fresh: webhook },
  testWebhook: { may: ADMINS, fresh: webhook },
  listWebhookDeliveries: { may: ADMINS, fresh: webhook },
  retryWebhookDelivery: {
    may: ADMINS,
    async fresh(t) {
      const target = await webhook(t);
      return { ...target, deliveryId: (await t.call('testWebhook', target)).id };
    },
  },
  getEndpoint: { may: [...DEVELOPERS, 'deploy'], ask: endpoint },
  setEndpoint: { may: ADMINS, ask: async (t) => ({ ...(await endpoint(t)), body: nowhere }) },
  clearEndpoint: { may: ADMINS, ask: endpoint },
  workerJoin: {
    may: [...DEVELOPERS, 'worker'],
    namesProjectInBody: true,
    ask: async (t) => ({ body: { projectId: t.ids.projectId, environment: await unmanaged(t, 'customer') } }),
  },

  listUsage: { may: SIGNED_IN },
  getUsage: { may: READERS },
  getHistory: { may: READERS, ask: () => ({ query: { environment: 'production' } }) },
  search: { may: SIGNED_IN, ask: () => ({ query: { text: 'nothing' } }) },
  getWorkerSamples: { may: READERS },
  listAdvice: { may: SIGNED_IN },
  getAdvice: { may: READERS },
  applyAdvice: sized,
  estimateCapacity: {
    may: SIGNED_IN,
    changes: false,
    ask: () => ({ body: { nodeTypes: [{ name: 'node', ...resources }], workers: [{ size: 'micro', count: 1 }] } }),
  },

  signOut: { may: SIGNED_IN },
};
