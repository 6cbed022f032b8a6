import type { Call } from '@berthage/access';
import {
  type Backlog,
  type LogPage,
  type ListedStep,
  type Page,
  rawMembers,
  type ResponseOf,
  type Run,
  type RunSummary,
  type Step,
} from '@berthage/contracts';
import { Checked, waitLimitOf, Route, Settings, type WaitLimit } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { checkPayload, payloadField } from './payload';
import { Results } from './results/results.service';
import { RunLogs } from './results/run-logs.service';
import { Steps } from './results/steps.service';
import { Experiments } from './submission/experiments.service';
import { RunBatches } from './submission/run-batches.service';
import { Submissions } from './submission/submissions.service';

@Controller()
export class RunsController {
  constructor(
    private readonly submissions: Submissions,
    private readonly batches: RunBatches,
    private readonly experiments: Experiments,
    private readonly results: Results,
    private readonly logs: RunLogs,
    private readonly steps: Steps,
    private readonly settings: Settings,
  ) {}

  @Route('submitRun')
  async submit(@Checked() call: Call<'submitRun'>): Promise<Run> {
    const { caller, query, reply, share } = call;
    const waitLimit = waitLimitOf(reply, (query.wait ?? 0) * 1000);
    const run =
      share.heldBytes > 0 && waitLimit.timeoutMs > 0
        ? await this.results.get(caller, await this.startAndDropBody(call), waitLimit)
        : await this.start(call, waitLimit);
    if (query.wait !== undefined && run.endedAt !== null) reply.status(200);
    return run;
  }

  @Route('submitRunBatch')
  submitBatch(
    @Checked() { caller, params, body, bodyText }: Call<'submitRunBatch'>,
  ): Promise<ResponseOf<'submitRunBatch'>> {
    const texts = rawMembers(rawMembers(bodyText).get('runs') ?? '[]');
    const runs = body.runs.map((run, at) => ({
      ...run,
      input: payloadField(texts.get(at) ?? '{}', 'input', this.settings),
    }));
    return this.batches.submit(caller, params, runs);
  }

  @Route('startExperiment')
  experiment(
    @Checked() { caller, params, body, bodyText }: Call<'startExperiment'>,
  ): Promise<ResponseOf<'startExperiment'>> {
    const texts = rawMembers(rawMembers(bodyText).get('inputs') ?? '[]');
    const inputs = [...texts].map(([at, json]) => checkPayload(`inputs.${at}`, json, this.settings));
    return this.experiments.start(caller, params.deploymentId, { ...body, inputs });
  }

  @Route('listRuns')
  list(@Checked() { caller, params, query }: Call<'listRuns'>): Promise<Page<RunSummary>> {
    return this.results.list(caller, params.projectId, query);
  }

  @Route('listWorkflows')
  workflows(@Checked() { caller, params }: Call<'listWorkflows'>): Promise<ResponseOf<'listWorkflows'>> {
    return this.results.workflows(caller, params.projectId);
  }

  @Route('getBacklog')
  backlog(@Checked() { caller, params }: Call<'getBacklog'>): Promise<Backlog> {
    return this.results.backlog(caller, params.projectId);
  }

  @Route('getRun')
  get(@Checked() { caller, params, query, reply }: Call<'getRun'>): Promise<Run> {
    return this.results.get(caller, params.runId, waitLimitOf(reply, (query.wait ?? 0) * 1000));
  }

  @Route('listSteps')
  listSteps(@Checked() { caller, params, query }: Call<'listSteps'>): Promise<Page<ListedStep>> {
    return this.steps.list(caller, params.runId, query);
  }

  @Route('listRunLogs')
  listLogs(@Checked() { caller, params, query }: Call<'listRunLogs'>): Promise<LogPage> {
    return this.logs.read(caller, params.runId, query);
  }

  @Route('getStep')
  getStep(@Checked() { caller, params }: Call<'getStep'>): Promise<Step> {
    return this.steps.get(caller, params.runId, params.stepId);
  }

  private start({ caller, params, body, bodyText }: Call<'submitRun'>, waitLimit: WaitLimit): Promise<Run> {
    const { projectId, environment } = params;
    const request = { projectId, environment, body, input: payloadField(bodyText, 'input', this.settings) };
    return this.submissions.submit(caller, request, waitLimit);
  }

  /** A wait can last ten minutes, and a large input must not keep its tenant's memory for that long. Returns the run's id. */
  private async startAndDropBody(call: Call<'submitRun'>): Promise<string> {
    const { id } = await this.start(call, waitLimitOf(call.reply, 0));
    call.bodyText = '';
    call.body.input = undefined;
    call.share.release();
    return id;
  }
}
