import { z } from 'zod';
import { Advice, AdviceQuery } from '../advice';
import { Estimate, EstimateRequest } from '../capacity';
import { Id, pageOf, PageQuery, Slug } from '../common';
import { History, HistoryQuery } from '../history';
import { Matches, SearchQuery } from '../search';
import { SetupReport } from '../setup';
import { SampleQuery, Usage, UsagePage, Window, WorkerSamples } from '../usage';
import { DryRun, type Operations } from './operation';

const Across = PageQuery.extend({
  org: Slug.optional(),
  project: z.union([Id, Slug]).optional(),
  environment: Slug.optional(),
});

export const insightOperations = {
  listUsage: {
    summary: 'List what environments used and cost, with the total',
    access: 'signed_in',
    query: Across.extend(Window.shape),
    response: UsagePage,
  },
  getUsage: {
    summary: 'Get an environment’s usage, by workflow and by hour',
    access: 'read',
    query: Window,
    response: Usage,
  },
  getHistory: {
    summary: 'Get a project’s runs, failures and memory over time',
    access: 'read',
    query: HistoryQuery,
    response: History,
  },
  getWorkerSamples: {
    summary: 'Get each worker’s working set over time',
    access: 'read',
    query: SampleQuery,
    response: WorkerSamples,
  },
  listAdvice: {
    summary: 'List the advice for running environments',
    access: 'signed_in',
    query: Across.extend(AdviceQuery.shape),
    response: pageOf(Advice),
  },
  getAdvice: {
    summary: 'Get the size and runs per worker that fit',
    access: 'read',
    query: AdviceQuery,
    response: Advice,
  },
  applyAdvice: {
    summary: 'Apply the advice as one change',
    access: 'resize',
    query: AdviceQuery.extend(DryRun.shape),
    response: SetupReport,
  },
  estimateCapacity: {
    summary: 'Estimate how many nodes are needed; stores nothing',
    access: 'signed_in',
    body: EstimateRequest,
    response: Estimate,
  },
  search: {
    summary: 'Find an id, a tag or a workflow in all that you can see',
    access: 'signed_in',
    query: SearchQuery,
    response: Matches,
  },
} as const satisfies Operations;
