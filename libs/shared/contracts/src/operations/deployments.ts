import { z } from 'zod';
import { Id, pageOf, PageQuery, Slug } from '../common';
import { Artifact, Deployment, DeploymentStatus, DeployRequest, PromoteRequest, RollbackRequest } from '../deployments';
import * as runs from '../runs';
import * as sizes from '../sizes';
import { LogPage, LogQuery, Worker, WorkerStatus } from '../workers';
import { Conditional, DryRun, type Operations } from './operation';

const rollout = {
  access: 'deploy',
  query: DryRun.extend(Conditional.shape),
  response: z.union([Deployment, sizes.ChangeReport]),
  status: 201,
} as const;

export const deploymentOperations = {
  uploadArtifact: {
    summary: 'Upload a bundle, or name an image',
    access: 'upload',
    body: 'archive',
    response: Artifact,
    status: 201,
  },
  deploy: { summary: 'Deploy an artifact', body: DeployRequest, ...rollout },
  promote: { summary: 'Deploy another deployment’s artifact', body: PromoteRequest, ...rollout },
  rollBack: { summary: 'Deploy an earlier artifact', body: RollbackRequest, ...rollout },
  listDeployments: {
    summary: 'List deployments, newest first',
    access: 'inspect',
    query: PageQuery.extend({ environment: Slug.optional(), status: DeploymentStatus.optional() }),
    response: pageOf(Deployment),
  },
  getDeployment: { summary: 'Get a deployment', access: 'inspect', response: Deployment },
  listDeploymentLogs: {
    summary: 'Read the logs of a deployment’s workers',
    access: 'read_rollouts',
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
    access: 'read_rollouts',
    query: PageQuery.extend({ status: WorkerStatus.optional() }),
    response: pageOf(Worker),
  },
  listEnvironmentLogs: {
    summary: 'Read the logs of an environment’s workers',
    access: 'read',
    query: LogQuery,
    response: LogPage,
  },
} as const satisfies Operations;
