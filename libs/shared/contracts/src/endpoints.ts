const P = '/v1/projects/:projectId';
const E = `${P}/environments/:environment`;

/** The method and path of each operation. Kept apart from the schemas so that a client starts without them. */
export const endpoints = {
  health: 'GET /healthz',
  readiness: 'GET /readyz',

  me: 'GET /v1/me',
  updateMe: 'PATCH /v1/me',
  setPassword: 'PUT /v1/me/password',
  listKeys: 'GET /v1/me/keys',
  createKey: 'POST /v1/me/keys',
  revokeKey: 'DELETE /v1/me/keys/:keyId',
  createSignInLink: 'POST /v1/me/sign-in-links',

  getSignInMethods: 'GET /v1/auth/methods',
  signIn: 'POST /v1/auth/sign-in',
  signInByLink: 'POST /v1/auth/sign-in-by-link',
  resetPassword: 'POST /v1/auth/reset-password',
  signOut: 'POST /v1/auth/sign-out',
  readInvitation: 'POST /v1/auth/read-invitation',
  signUp: 'POST /v1/auth/sign-up',
  acceptInvitation: 'POST /v1/auth/accept-invitation',
  startOidc: 'POST /v1/auth/oidc',
  finishOidc: 'GET /v1/auth/oidc/callback',
  exchangeToken: 'POST /v1/auth/exchange-token',
  startDeviceLogin: 'POST /v1/device-logins',
  collectDeviceLogin: 'POST /v1/device-logins/collect',
  getDeviceLogin: 'GET /v1/device-logins/:userCode',
  approveDeviceLogin: 'POST /v1/device-logins/:userCode/approve',
  denyDeviceLogin: 'POST /v1/device-logins/:userCode/deny',

  listUsers: 'GET /v1/users',
  createPasswordReset: 'POST /v1/users/:userId/password-resets',
  listOperators: 'GET /v1/operators',
  addOperator: 'POST /v1/operators',
  removeOperator: 'DELETE /v1/operators/:userId',
  listAllAuditEntries: 'GET /v1/audit-log',
  getSecretKeys: 'GET /v1/secret-keys',
  rotateSecretKey: 'POST /v1/secret-keys/rotate',

  listSizes: 'GET /v1/worker-sizes',
  createSize: 'POST /v1/worker-sizes',
  updateSize: 'PATCH /v1/worker-sizes/:name',
  listPlans: 'GET /v1/plans',
  putPlan: 'PUT /v1/plans/:name',

  listOrgs: 'GET /v1/orgs',
  createOrg: 'POST /v1/orgs',
  getOrg: 'GET /v1/orgs/:org',
  updateOrg: 'PATCH /v1/orgs/:org',
  deleteOrg: 'DELETE /v1/orgs/:org',
  listAuditEntries: 'GET /v1/orgs/:org/audit-log',
  listMembers: 'GET /v1/orgs/:org/members',
  setMemberRole: 'PUT /v1/orgs/:org/members/:userId',
  removeMember: 'DELETE /v1/orgs/:org/members/:userId',
  leaveOrg: 'POST /v1/orgs/:org/leave',
  listInvitations: 'GET /v1/orgs/:org/invitations',
  createInvitation: 'POST /v1/orgs/:org/invitations',
  revokeInvitation: 'DELETE /v1/orgs/:org/invitations/:invitationId',

  listProjects: 'GET /v1/projects',
  listOrgProjects: 'GET /v1/orgs/:org/projects',
  createProject: 'POST /v1/orgs/:org/projects',
  getProject: `GET ${P}`,
  deleteProject: `DELETE ${P}`,
  getQuota: `GET ${P}/quota`,
  setQuota: `PUT ${P}/quota`,
  clearQuota: `DELETE ${P}/quota`,

  listProjectAuditEntries: `GET ${P}/audit-log`,
  listProjectMembers: `GET ${P}/members`,
  setProjectRole: `PUT ${P}/members/:userId`,
  clearProjectRole: `DELETE ${P}/members/:userId`,
  listServiceTokens: `GET ${P}/service-tokens`,
  createServiceToken: `POST ${P}/service-tokens`,
  revokeServiceToken: `DELETE ${P}/service-tokens/:tokenId`,
  listTrusts: `GET ${P}/trusts`,
  createTrust: `POST ${P}/trusts`,
  deleteTrust: `DELETE ${P}/trusts/:trustId`,

  listProjectSecrets: `GET ${P}/secrets`,
  importProjectSecrets: `PATCH ${P}/secrets`,
  setProjectSecret: `PUT ${P}/secrets/:name`,
  deleteProjectSecret: `DELETE ${P}/secrets/:name`,
  listEnvironmentSecrets: `GET ${E}/secrets`,
  importEnvironmentSecrets: `PATCH ${E}/secrets`,
  setEnvironmentSecret: `PUT ${E}/secrets/:name`,
  deleteEnvironmentSecret: `DELETE ${E}/secrets/:name`,

  listAllEnvironments: 'GET /v1/environments',
  listEnvironments: `GET ${P}/environments`,
  createEnvironment: `POST ${P}/environments`,
  getEnvironment: `GET ${E}`,
  updateEnvironment: `PATCH ${E}`,
  deleteEnvironment: `DELETE ${E}`,
  stopEnvironment: `POST ${E}/stop`,
  startEnvironment: `POST ${E}/start`,

  getSizeSettings: `GET ${P}/worker-size`,
  setProjectSize: `PUT ${P}/worker-size`,
  clearProjectSize: `DELETE ${P}/worker-size`,
  setEnvironmentSize: `PUT ${E}/worker-size`,
  clearEnvironmentSize: `DELETE ${E}/worker-size`,
  setEscalation: `PUT ${E}/escalation`,
  clearEscalation: `DELETE ${E}/escalation`,

  uploadArtifact: `POST ${P}/artifacts`,
  deploy: `POST ${E}/deployments`,
  promote: `POST ${E}/promote`,
  rollBack: `POST ${E}/rollback`,
  listDeployments: `GET ${P}/deployments`,
  getDeployment: 'GET /v1/deployments/:deploymentId',
  listDeploymentLogs: 'GET /v1/deployments/:deploymentId/logs',
  startExperiment: 'POST /v1/deployments/:deploymentId/experiments',
  retireDeployment: 'POST /v1/deployments/:deploymentId/retire',
  listWorkers: `GET ${E}/workers`,
  listEnvironmentLogs: `GET ${E}/logs`,

  submitRun: `POST ${E}/runs`,
  submitRunBatch: `POST ${E}/run-batches`,
  listRuns: `GET ${P}/runs`,
  getBacklog: `GET ${P}/backlog`,
  listMemoryNeeds: `GET ${E}/memory-needs`,
  resetMemoryNeeds: `DELETE ${E}/memory-needs`,
  getRun: 'GET /v1/runs/:runId',
  followRun: 'GET /v1/runs/:runId/events',
  listSteps: 'GET /v1/runs/:runId/steps',
  getStep: 'GET /v1/runs/:runId/steps/:stepId',
  cancelRun: 'POST /v1/runs/:runId/cancel',
  retryRun: 'POST /v1/runs/:runId/retry',
  signalRun: 'POST /v1/runs/:runId/signals',
  resolveStep: 'POST /v1/runs/:runId/steps/:stepId/resolve',

  listSchedules: `GET ${E}/schedules`,
  getSchedule: `GET ${E}/schedules/:name`,
  setSchedule: `PUT ${E}/schedules/:name`,
  pauseSchedule: `PATCH ${E}/schedules/:name`,
  deleteSchedule: `DELETE ${E}/schedules/:name`,

  listIncidents: 'GET /v1/incidents',
  getIncident: 'GET /v1/incidents/:incidentId',
  retryIncident: 'POST /v1/incidents/:incidentId/retry',
  fixIncident: 'POST /v1/incidents/:incidentId/fix',
  closeIncident: 'POST /v1/incidents/:incidentId/close',

  listUsage: 'GET /v1/usage',
  getUsage: `GET ${E}/usage`,
  getWorkerSamples: `GET ${E}/worker-samples`,
  listAdvice: 'GET /v1/advice',
  getAdvice: `GET ${E}/advice`,
  applyAdvice: `POST ${E}/advice/apply`,
  estimateCapacity: 'POST /v1/capacity/estimates',

  listWebhooks: `GET ${P}/webhooks`,
  createWebhook: `POST ${P}/webhooks`,
  deleteWebhook: `DELETE ${P}/webhooks/:webhookId`,
  testWebhook: `POST ${P}/webhooks/:webhookId/test`,
  listWebhookDeliveries: `GET ${P}/webhooks/:webhookId/deliveries`,
  retryWebhookDelivery: `POST ${P}/webhooks/:webhookId/deliveries/:deliveryId/retry`,
  getEndpoint: `GET ${E}/endpoint`,
  setEndpoint: `PUT ${E}/endpoint`,
  clearEndpoint: `DELETE ${E}/endpoint`,

  workerJoin: 'POST /v1/worker/join',
  workerRegister: 'POST /v1/worker/register',
  workerDescribe: 'POST /v1/worker/describe',
  workerHeartbeat: 'POST /v1/worker/heartbeat',
  workerClaim: 'POST /v1/worker/claim',
  workerJournal: 'POST /v1/worker/journal',
  workerRecord: 'POST /v1/worker/record',
  workerOutcomes: 'POST /v1/worker/outcomes',
  workerWarn: 'POST /v1/worker/warn',
  workerReportMemory: 'POST /v1/worker/memory',
  workerDrain: 'POST /v1/worker/drain',
  workerLeave: 'POST /v1/worker/leave',
} as const;

export type OperationName = keyof typeof endpoints;
export type HttpMethod = 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';

type ParamNames<Path> = Path extends `${string}:${infer Rest}`
  ? Rest extends `${infer Name}/${infer Tail}`
    ? Name | ParamNames<Tail>
    : Rest
  : never;
export type ParamsOf<Name extends OperationName> = Record<ParamNames<(typeof endpoints)[Name]>, string>;

export function endpointOf(name: OperationName): { method: HttpMethod; path: string } {
  const [method, path] = endpoints[name].split(' ') as [HttpMethod, string];
  return { method, path };
}
