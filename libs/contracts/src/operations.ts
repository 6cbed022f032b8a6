import { z } from 'zod';
import { AuditEntry, Me, Org, Project } from './access';
import { Flag, Id, NumberedPageQuery, pageOf, PageQuery, Slug, Timestamp } from './common';
import { Artifact, Deployment, DeploymentStatus, DeployRequest, PromoteRequest, RollbackRequest } from './deployments';
import type { OperationName } from './endpoints';
import { Environment, EnvironmentSettings, GraceMs, NewEnvironment } from './environments';
import * as runs from './runs';
import * as sizes from './sizes';
import * as protocol from './worker-protocol';
import { LogPage, Worker, WorkerStatus } from './workers';

/** What a role, or an operator, is allowed to do. */
export type Permission = 'oversee' | 'read' | 'run' | 'deploy' | 'resize' | 'administer' | 'operate';

export interface Operation {
  summary: string;
  access: Permission | 'public' | 'signed_in' | 'worker';
  query?: z.ZodObject;
  /** `archive` is a gzipped tar, sent as the body. */
  body?: z.ZodType | 'archive';
  /** Absent when the answer is 204. */
  response?: z.ZodType | 'event_stream';
  status?: 201 | 202;
}

const DryRun = z.strictObject({ dryRun: Flag.default(false) });
const Force = z.strictObject({ force: Flag.default(false) });
const GraceParameter = z.coerce.number().pipe(GraceMs).optional();
const Resize = DryRun.extend({ drainGraceMs: GraceParameter, unsafeDrainGraceMs: GraceParameter });
const LogQuery = NumberedPageQuery.extend({ workerId: Id.optional(), tail: Flag.default(false) });
const SizeChoice = z.strictObject({ size: z.string().max(200) });
const SlugOnly = z.strictObject({ slug: Slug });
const Status = z.object({ status: z.literal('ok') });

const rollout = {
  access: 'deploy',
  query: DryRun,
  response: z.union([Deployment, sizes.ChangeReport]),
  status: 201,
} as const;
const resize = { access: 'resize', query: Resize, response: sizes.SizeChangeReport } as const;

/** The one definition of the wire. The server validates by it, the client is typed by it, and OpenAPI is made from it. */
export const operations = {
  health: { summary: 'The process is up', access: 'public', response: Status },
  readiness: { summary: 'The process can reach its database', access: 'public', response: Status },
  me: { summary: 'Who the credential belongs to', access: 'signed_in', response: Me },

  listSizes: {
    summary: 'List the size catalogue',
    access: 'signed_in',
    query: PageQuery,
    response: pageOf(sizes.CatalogueSize),
  },
  createSize: {
    summary: 'Add a size',
    access: 'operate',
    body: sizes.NewSize,
    response: sizes.CatalogueSize,
    status: 201,
  },
  updateSize: {
    summary: 'Edit or retire a size',
    access: 'operate',
    body: sizes.SizeEdit,
    response: sizes.CatalogueSize,
  },
  listPlans: { summary: 'List plans', access: 'signed_in', query: PageQuery, response: pageOf(sizes.Plan) },
  putPlan: { summary: 'Create or replace a plan', access: 'operate', body: sizes.PlanLimits, response: sizes.Plan },

  listOrgs: { summary: 'List organizations', access: 'signed_in', query: PageQuery, response: pageOf(Org) },
  createOrg: { summary: 'Create an organization', access: 'operate', body: SlugOnly, response: Org, status: 201 },
  getOrg: { summary: 'Get an organization', access: 'oversee', response: Org },
  updateOrg: {
    summary: 'Move an organization to a plan',
    access: 'operate',
    body: z.strictObject({ plan: Slug }),
    response: Org,
  },
  listAuditEntries: {
    summary: 'List changes, newest first',
    access: 'administer',
    query: PageQuery,
    response: pageOf(AuditEntry),
  },

  listProjects: {
    summary: 'List the projects that the caller may see',
    access: 'signed_in',
    query: PageQuery.extend({ org: Slug.optional(), slug: Slug.optional() }),
    response: pageOf(Project),
  },
  listOrgProjects: {
    summary: 'List an organization’s projects',
    access: 'oversee',
    query: PageQuery,
    response: pageOf(Project),
  },
  createProject: { summary: 'Create a project', access: 'administer', body: SlugOnly, response: Project, status: 201 },
  getProject: { summary: 'Get a project', access: 'oversee', response: Project },
  deleteProject: { summary: 'Delete a project', access: 'administer', query: Force },
  getQuota: { summary: 'Get a project’s quota and its use', access: 'oversee', response: sizes.Quota },
  setQuota: { summary: 'Override the plan’s quota', access: 'operate', body: sizes.QuotaLimit, response: sizes.Quota },
  clearQuota: { summary: 'Go back to the plan’s quota', access: 'operate', response: sizes.Quota },

  listEnvironments: { summary: 'List environments', access: 'read', query: PageQuery, response: pageOf(Environment) },
  createEnvironment: {
    summary: 'Create an environment',
    access: 'administer',
    body: NewEnvironment,
    response: Environment,
    status: 201,
  },
  getEnvironment: { summary: 'Get an environment', access: 'read', response: Environment },
  updateEnvironment: {
    summary: 'Scale an environment, or set its graces',
    access: 'deploy',
    body: EnvironmentSettings.partial(),
    response: Environment,
  },
  deleteEnvironment: { summary: 'Delete an environment', access: 'administer', query: Force },
  stopEnvironment: { summary: 'Drain an environment’s workers', access: 'deploy', response: Environment },
  startEnvironment: { summary: 'Start a stopped environment', access: 'deploy', response: Environment },

  getSizeSettings: {
    summary: 'Get each environment’s size and its source',
    access: 'read',
    response: sizes.SizeSettings,
  },
  setProjectSize: { summary: 'Set the project’s default size', body: SizeChoice, ...resize },
  clearProjectSize: { summary: 'Clear the project’s default size', ...resize },
  setEnvironmentSize: { summary: 'Set an environment’s size', body: SizeChoice, ...resize },
  clearEnvironmentSize: { summary: 'Clear an environment’s size', ...resize },
  setEscalation: {
    summary: 'Let runs move up to a ceiling size',
    access: 'resize',
    body: z.strictObject({ maxSize: SizeChoice.shape.size }),
    response: Environment,
  },
  clearEscalation: { summary: 'Switch escalation off', access: 'resize', response: Environment },

  uploadArtifact: { summary: 'Upload a bundle', access: 'deploy', body: 'archive', response: Artifact, status: 201 },
  deploy: { summary: 'Deploy an artifact', body: DeployRequest, ...rollout },
  promote: { summary: 'Deploy another deployment’s artifact', body: PromoteRequest, ...rollout },
  rollBack: { summary: 'Deploy an earlier artifact', body: RollbackRequest, ...rollout },
  listDeployments: {
    summary: 'List deployments, newest first',
    access: 'read',
    query: PageQuery.extend({ environment: Slug.optional(), status: DeploymentStatus.optional() }),
    response: pageOf(Deployment),
  },
  getDeployment: { summary: 'Get a deployment', access: 'read', response: Deployment },
  listDeploymentLogs: {
    summary: 'Read the logs of a deployment’s workers',
    access: 'read',
    query: LogQuery,
    response: LogPage,
  },
  startExperiment: {
    summary: 'Run inputs on a deployment’s own artifact and size',
    access: 'run',
    body: runs.NewExperiment,
    response: z.object({ deploymentId: Id, runs: z.array(runs.RunSummary) }),
    status: 202,
  },
  retireDeployment: {
    summary: 'Fail the runs that are still on a deployment’s code',
    access: 'deploy',
    response: z.object({ artifactId: Id, failedRuns: z.int() }),
  },
  listWorkers: {
    summary: 'List workers: the live ones, unless a status is given',
    access: 'read',
    query: PageQuery.extend({ status: WorkerStatus.optional() }),
    response: pageOf(Worker),
  },
  listEnvironmentLogs: {
    summary: 'Read the logs of an environment’s workers',
    access: 'read',
    query: LogQuery,
    response: LogPage,
  },

  submitRun: {
    summary: 'Start a run',
    access: 'run',
    query: runs.WaitQuery,
    body: runs.NewRun,
    response: runs.Run,
    status: 202,
  },
  listRuns: {
    summary: 'List runs, newest first',
    access: 'read',
    query: runs.RunFilter,
    response: pageOf(runs.RunSummary),
  },
  getRun: { summary: 'Get a run, or wait for its end', access: 'read', query: runs.WaitQuery, response: runs.Run },
  followRun: { summary: 'Follow a run and its steps until it ends', access: 'read', response: 'event_stream' },
  listSteps: {
    summary: 'List a run’s steps',
    access: 'read',
    query: NumberedPageQuery,
    response: pageOf(runs.StepSummary),
  },
  getStep: { summary: 'Get a step with its payloads', access: 'read', response: runs.Step },
  cancelRun: { summary: 'Cancel a run', access: 'run', response: runs.Run },
  retryRun: {
    summary: 'Start a linked run from the recorded steps',
    access: 'run',
    body: runs.RetryOptions,
    response: runs.Run,
    status: 202,
  },
  resolveStep: { summary: 'Say what became of a held call', access: 'run', body: runs.Resolution, response: runs.Run },

  listIncidents: {
    summary: 'List incidents, newest first',
    access: 'signed_in',
    query: PageQuery.extend({
      org: Slug.optional(),
      project: z.union([Id, Slug]).optional(),
      environment: Slug.optional(),
      from: Timestamp.optional(),
      to: Timestamp.optional(),
    }),
    response: pageOf(runs.IncidentSummary),
  },
  getIncident: { summary: 'Get an incident', access: 'read', response: runs.Incident },
  retryIncident: {
    summary: 'Retry the runs that an incident failed',
    access: 'run',
    body: runs.RetryOptions,
    response: runs.IncidentRetry,
    status: 202,
  },

  workerRegister: {
    summary: 'Become ready',
    access: 'worker',
    body: protocol.Registration,
    response: protocol.Registered,
  },
  workerHeartbeat: {
    summary: 'Renew the lease and wait for directives',
    access: 'worker',
    body: protocol.Heartbeat,
    response: protocol.Directives,
  },
  workerClaim: { summary: 'Wait for runs', access: 'worker', body: protocol.ClaimRequest, response: protocol.Claim },
  workerJournal: {
    summary: 'Read a page of a run’s journal',
    access: 'worker',
    body: protocol.JournalRequest,
    response: protocol.JournalPage,
  },
  workerRecord: {
    summary: 'Commit steps and the ends of attempts',
    access: 'worker',
    body: protocol.RecordRequest,
    response: protocol.Recorded,
  },
} as const satisfies Record<OperationName, Operation>;

type Part<Name extends OperationName, Key extends keyof Operation> =
  (typeof operations)[Name] extends Record<Key, infer Value> ? Value : undefined;
type Parsed<Schema> = Schema extends z.ZodType ? z.output<Schema> : undefined;

export type QueryOf<Name extends OperationName> = Parsed<Part<Name, 'query'>>;
export type BodyOf<Name extends OperationName> = Parsed<Part<Name, 'body'>>;
export type ResponseOf<Name extends OperationName> = Parsed<Part<Name, 'response'>>;

/** A body as a client writes it, before defaults are filled in. */
export type RequestBodyOf<Name extends OperationName> =
  Part<Name, 'body'> extends z.ZodType
    ? z.input<Part<Name, 'body'>>
    : Part<Name, 'body'> extends 'archive'
      ? AsyncIterable<Uint8Array>
      : undefined;
