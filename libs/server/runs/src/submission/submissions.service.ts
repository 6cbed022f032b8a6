import { Access, actorOf, type Caller, type NamedScope } from '@berthage/access';
import type { BodyOf, ParamsOf, ProblemCode, Run, WaitingFor } from '@berthage/contracts';
import {
  environmentIn,
  type EnvironmentState,
  type OwnedProjectState,
  ProjectStates,
  targetOf,
} from '@berthage/deployments';
import { Database, isOutage, keyReused, newId, type WaitLimit, Problem, type Rows, Wakeups } from '@berthage/platform';
import { scopeOf } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { findWorkflowOptions } from '../admission/workflow-options.store';
import { Completions } from '../results/completions';
import { Results } from '../results/results.service';
import type { RunRow } from '../results/results.store';
import { Alarms } from '../waits/alarms';
import { Arrivals } from './arrivals';
import { checkEnvironmentRuns } from './check-workflow';
import { LaterStarts } from './later-starts';
import { type InitialPlacement, placeRun } from './place-run';
import { QueueLimit } from './queue-limit';
import { RunInserter } from './run-inserter';
import type { InsertedRun } from '../lifecycle/submit.store';
import { findRunByKey } from '../runs.store';

const PROJECT_TTL_MS = 500;
const OPTIONS_TTL_MS = 60_000;
const REFUSALS_OF_NEW_RUNS: ProblemCode[] = [
  'NOT_DEPLOYED',
  'WORKFLOW_UNKNOWN',
  'SIZE_TOO_LARGE',
  'RATE_LIMITED',
  'LIMIT_REACHED',
];

type Request = ParamsOf<'submitRun'> & { body: Omit<BodyOf<'submitRun'>, 'input'>; input: string | null };

interface Destination {
  scope: NamedScope;
  environment: EnvironmentState;
  placement: InitialPlacement;
}

@Injectable()
export class Submissions {
  private readonly projects = new LRUCache<string, OwnedProjectState>({
    max: 10_000,
    ttl: PROJECT_TTL_MS,
    ignoreFetchAbort: true,
    fetchMethod: (id) => this.states.find(id),
  });
  private readonly options = new LRUCache<string, Map<string, Rows.WorkflowOptions>, [string, string]>({
    max: 10_000,
    ttl: OPTIONS_TTL_MS,
    ignoreFetchAbort: true,
    fetchMethod: (_id, _stale, { context }) => findWorkflowOptions(this.database.queries, ...context),
  });

  constructor(
    private readonly database: Database,
    private readonly inserter: RunInserter,
    private readonly access: Access,
    private readonly states: ProjectStates,
    private readonly queueLimit: QueueLimit,
    private readonly laterStarts: LaterStarts,
    private readonly alarms: Alarms,
    private readonly results: Results,
    private readonly completions: Completions,
    private readonly wakeups: Wakeups,
    private readonly arrivals: Arrivals,
  ) {}

  /** Answers once the run is committed or, within the wait limit, once it has ended. */
  async submit(caller: Caller, request: Request, waitLimit: WaitLimit): Promise<Run> {
    let destination: Destination;
    try {
      destination = await this.admit(caller, request);
    } catch (refusal) {
      // A repeat of a submission that was accepted gets its run, though a new one would now be turned away.
      const isOfRun = refusal instanceof Problem && REFUSALS_OF_NEW_RUNS.includes(refusal.code);
      const earlier = isOfRun ? await this.earlierRun(caller) : undefined;
      if (earlier === undefined) throw refusal;
      return this.results.get(caller, earlier.id, waitLimit);
    }

    const id = newId('run');
    let accepted: RunRow | undefined;
    // The insert is the first look, so that even a run that ends at once finds its waiter listening.
    const look = async (): Promise<Run | undefined> => {
      if (accepted) {
        const completion = this.completions.of(id);
        return completion
          ? this.results.toRun(Object.assign({}, accepted, completion))
          : this.results.ifEnded(caller, id);
      }
      accepted = await this.insert(id, caller, request, destination, waitLimit);
      if (accepted === undefined) {
        const earlier = await this.earlierRun(caller);
        if (earlier === undefined) throw Problem.notFound(`The environment ${destination.environment.name}`);
        return earlier;
      }
      return waitLimit.timeoutMs > 0 ? undefined : this.results.toRun(accepted);
    };
    try {
      const found = await this.completions.during(id, () => this.wakeups.waitFor(`run:${id}`, waitLimit, look));
      const run = found ? await this.results.waitForEnd(caller, found, waitLimit) : await this.results.load(caller, id);
      // Again, since the caller may have lost their rights while they waited.
      if (waitLimit.timeoutMs > 0) await this.access.require(caller, destination.scope);
      return run;
    } catch (error) {
      // The run is committed. Told of a failure, the caller would submit it again.
      const isBusy = isOutage(error) || (error instanceof Problem && error.code === 'UNAVAILABLE');
      if (accepted && isBusy) return this.results.toRun(accepted);
      throw error;
    }
  }

  private async admit(caller: Caller, request: Request): Promise<Destination> {
    // What is cached may let a run in, but only what is fresh may turn one away.
    const destination = await this.destinationOf(caller, request).catch((error: unknown) => {
      if (!(error instanceof Problem)) throw error;
      this.projects.delete(request.projectId);
      return this.destinationOf(caller, request);
    });
    if (request.body.startAt !== undefined) await this.laterStarts.admit();
    await this.queueLimit.admit(destination.environment, 1);
    return destination;
  }

  private async destinationOf(caller: Caller, request: Request): Promise<Destination> {
    const state = this.projects.get(request.projectId) ?? (await this.projects.fetch(request.projectId));
    if (state === undefined) throw Problem.notFound(`The project ${request.projectId}`);
    const scope = scopeOf(state);
    await this.access.require(caller, scope);
    const environment = environmentIn(state, request.environment);
    checkEnvironmentRuns(environment, request.body.workflow);
    const workflow = (await this.optionsIn(environment))?.get(request.body.workflow);
    return { scope, environment, placement: placeRun(state, environment, request.body.memoryMib ?? null, workflow) };
  }

  /** A deployment's workers have described its code by the time that it is active, so what they said can be kept. */
  private async optionsIn({
    id,
    lastActive,
  }: EnvironmentState): Promise<Map<string, Rows.WorkflowOptions> | undefined> {
    if (lastActive === null) return undefined;
    return (
      this.options.get(lastActive.id) ?? this.options.fetch(lastActive.id, { context: [id, lastActive.artifactId] })
    );
  }

  private async insert(
    id: string,
    caller: Caller,
    request: Request,
    { scope, environment, placement }: Destination,
    waitLimit: WaitLimit,
  ): Promise<RunRow | undefined> {
    const { workflow, timeoutMs, startAt, tags, concurrencyKey } = request.body;
    const { input } = request;
    const { actor, userId } = actorOf(caller.principal);
    const row = {
      id,
      environmentId: environment.id,
      workflow,
      input,
      timeoutMs,
      startAt,
      tags,
      concurrencyKey,
      createdBy: caller.principal.credentialId,
      auditId: newId('aud'),
      orgId: scope.orgId,
      actor,
      userId,
      address: caller.address,
      requestId: caller.requestId,
    };
    const inserted = await this.inserter.insert(Object.assign(row, placement, caller.idempotency), {
      awaitsEnd: waitLimit.timeoutMs > 0,
    });
    if (inserted === undefined) return undefined;
    this.alarms.afterInsert(inserted);
    const { wakeAt } = inserted;

    const { minReplicas, maxReplicas } = environment.settings;
    const { hosting } = environment;
    const mayNeedWorker =
      hosting === 'managed' ? inserted.needsSideWorker || minReplicas < maxReplicas : hosting === 'serverless';
    if (mayNeedWorker && wakeAt === null && !inserted.isLimited) this.arrivals.checkScale(environment.id);
    return {
      id,
      projectId: request.projectId,
      environment: environment.name,
      workflow,
      status: wakeAt === null ? 'queued' : 'waiting',
      waitingFor: firstWaitOf(environment, inserted),
      wakeAt,
      parentId: null,
      childCount: 0,
      retryOf: null,
      retriedBy: null,
      experimentOn: null,
      schedule: null,
      tags: tags ?? [],
      concurrencyKey: concurrencyKey ?? null,
      error: null,
      warnings: [],
      stepCount: 0,
      journalBytes: 0,
      createdAt: inserted.createdAt,
      endedAt: null,
      input,
      output: null,
      attempts: [],
    };
  }

  private async earlierRun(caller: Caller): Promise<Run | undefined> {
    const { principal, idempotency } = caller;
    const earlier = idempotency && (await findRunByKey(this.database.queries, principal.credentialId, idempotency.key));
    if (!earlier) return undefined;
    if (earlier.fingerprint !== idempotency.fingerprint) throw keyReused();
    return this.results.load(caller, earlier.id);
  }
}

function firstWaitOf(environment: EnvironmentState, { wakeAt, isLimited, needsSideWorker }: InsertedRun): WaitingFor {
  if (wakeAt !== null) return 'time';
  if (isLimited) return 'concurrency_limit';
  if (environment.hosting === 'managed' && targetOf(environment) === null) return 'environment_start';
  return needsSideWorker ? 'side_worker' : 'worker';
}
