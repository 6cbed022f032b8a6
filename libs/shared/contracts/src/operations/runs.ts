import { z } from 'zod';
import { BulkAction, BulkPreview } from '../bulk-actions';
import { Id, NumberedPageQuery, pageOf, PageQuery, Slug, Timestamp } from '../common';
import { WorkflowNeeds } from '../memory-needs';
import { FixReport, FixRequest } from '../incident-fix';
import { FollowQuery, IssuedRunToken, NewRunToken } from '../live-output';
import * as runs from '../runs';
import { LogPage, LogQuery } from '../workers';
import { DryRun, type Operations } from './operation';

const inBulk = {
  access: 'run',
  query: runs.RunSelection.extend(DryRun.shape),
  response: z.union([BulkAction, BulkPreview]),
  status: 202,
} as const;

export const runOperations = {
  submitRun: {
    summary: 'Start a run',
    access: 'run',
    query: runs.WaitQuery,
    body: runs.NewRun,
    response: runs.Run,
    status: 202,
  },
  submitRunBatch: {
    summary: 'Start up to 1,000 runs, all or none',
    access: 'run',
    body: runs.NewRunBatch,
    response: z.object({ items: z.array(runs.RunSummary) }),
    status: 202,
  },
  listRuns: {
    summary: 'List runs, newest first',
    access: 'read',
    query: runs.RunFilter,
    response: pageOf(runs.RunSummary),
  },
  retryRuns: { summary: 'Retry the runs that match, in the background', ...inBulk, body: runs.RetryOptions },
  cancelRuns: { summary: 'Cancel the runs that match, in the background', ...inBulk },
  getBulkAction: { summary: 'See how far a bulk retry or cancel is', access: 'read_runs', response: BulkAction },
  stopBulkAction: { summary: 'Stop a bulk retry or cancel', access: 'run', response: BulkAction },
  listWorkflows: {
    summary: 'Name the workflows that are deployed or have runs',
    access: 'read',
    response: z.object({
      names: z.array(z.string()),
      isCapped: z.boolean().meta({ description: 'There are more than the 1,000 that are named.' }),
    }),
  },
  getBacklog: { summary: 'Count each environment’s unfinished runs', access: 'inspect', response: runs.Backlog },
  listMemoryNeeds: {
    summary: 'List the memory that each workflow’s runs are taken by',
    access: 'read',
    response: WorkflowNeeds,
  },
  resetMemoryNeeds: {
    summary: 'Forget what was learned of one workflow’s memory, or of all',
    access: 'deploy',
    query: z.strictObject({ workflow: runs.CodeName.optional() }),
    response: WorkflowNeeds,
  },
  getRun: {
    summary: 'Get a run, or wait for its end',
    access: 'read_runs',
    runTokenScope: 'read',
    query: runs.WaitQuery,
    response: runs.Run,
  },
  followRun: {
    summary: 'Follow a run, its steps and its live output until it ends',
    access: 'read_runs',
    runTokenScope: 'read',
    query: FollowQuery,
    response: 'event_stream',
  },
  createRunToken: {
    summary: 'Make a short-lived token for this run alone, which a browser may hold',
    access: 'read_runs',
    body: NewRunToken,
    response: IssuedRunToken,
    status: 201,
  },
  listSteps: {
    summary: 'List a run’s steps',
    access: 'read_runs',
    runTokenScope: 'read',
    query: NumberedPageQuery.extend(runs.StepFilter.shape),
    response: pageOf(runs.ListedStep),
  },
  getStep: { summary: 'Get a step with its payloads', access: 'read_runs', runTokenScope: 'read', response: runs.Step },
  listRunLogs: { summary: 'Read what a run’s code has logged', access: 'read', query: LogQuery, response: LogPage },
  cancelRun: { summary: 'Cancel a run', access: 'run', response: runs.Run },
  retryRun: {
    summary: 'Start a linked run from the recorded steps',
    access: 'run',
    body: runs.RetryOptions,
    response: runs.Run,
    status: 202,
  },
  signalRun: {
    summary: 'Send a run a signal',
    access: 'run',
    runTokenScope: 'signal',
    body: runs.NewSignal,
    response: runs.Signal,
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
      status: runs.IncidentStatus.optional(),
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
  fixIncident: {
    summary: 'Apply an incident’s fix, and retry its failed runs after the rollout',
    access: 'run',
    query: DryRun,
    body: FixRequest,
    response: FixReport,
  },
  closeIncident: { summary: 'Close an incident', access: 'run', response: runs.Incident },
} as const satisfies Operations;
