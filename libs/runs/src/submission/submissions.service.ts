import { Access, actorOf, type Caller, type NamedScope } from '@berthage/access';
import { type BodyOf, type ParamsOf, RawJson, type Run } from '@berthage/contracts';
import {
  environmentIn,
  type EnvironmentState,
  loadProjectState,
  type ProjectState,
  targetOf,
} from '@berthage/deployments';
import {
  Batcher,
  Database,
  HotPath,
  Jobs,
  keyReused,
  newId,
  type Patience,
  Problem,
  Wakeups,
} from '@berthage/platform';
import { findProject, scopeOf } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { Results } from '../results/results.service';
import { checkEnvironmentRuns } from './check-workflow';
import { type InitialPlacement, placeRun } from './place-run';
import { QueueLimit } from './queue-limit';
import { type InsertedRun, type NewRunRow, SUBMIT_RUNS } from './submit.store';

export const DEFAULT_TIMEOUT_MS = 86_400_000;
const PROJECT_TTL_MS = 500;
const SCALE_CHECK_EVERY_MS = 200;

type Request = Omit<BodyOf<'submitRun'>, 'input'> & ParamsOf<'submitRun'> & { input: string | null };

interface Destination {
  scope: NamedScope;
  environment: EnvironmentState;
  placement: InitialPlacement;
}

@Injectable()
export class Submissions {
  private readonly projects = new LRUCache<string, ProjectState & { orgId: string }>({
    max: 10_000,
    ttl: PROJECT_TTL_MS,
    ignoreFetchAbort: true,
    fetchMethod: async (id) => {
      const project = await findProject(this.database.queries, id);
      return project?.deletedAt === null
        ? { ...(await loadProjectState(this.database.queries, project)), orgId: project.orgId }
        : undefined;
    },
  });
  private readonly recentlyScaled = new LRUCache<string, true>({ max: 10_000, ttl: SCALE_CHECK_EVERY_MS });
  private readonly inserts = new Batcher<NewRunRow, InsertedRun | undefined>(async (runs) => {
    const inserted = new Map(
      (await this.hotPath.run<InsertedRun>(SUBMIT_RUNS, [JSON.stringify(runs)])).map((row) => [row.id, row]),
    );
    for (const environmentId of new Set(runs.map((run) => run.environmentId)))
      this.wakeups.wake(`queue:${environmentId}`);
    return runs.map(({ id }) => inserted.get(id));
  });

  constructor(
    private readonly database: Database,
    private readonly hotPath: HotPath,
    private readonly access: Access,
    private readonly queueLimit: QueueLimit,
    private readonly results: Results,
    private readonly wakeups: Wakeups,
    private readonly jobs: Jobs,
  ) {}

  /** Answers once the run is committed or, while patience lasts, once it has ended. */
  async submit(caller: Caller, request: Request, patience: Patience): Promise<Run> {
    // What is cached may let a run in, but only what is fresh may turn one away.
    const destination = await this.destinationOf(caller, request).catch((error: unknown) => {
      if (!(error instanceof Problem)) throw error;
      this.projects.delete(request.projectId);
      return this.destinationOf(caller, request);
    });
    await this.queueLimit.admit(destination.environment, 1);

    const id = newId('run');
    let accepted: Run | undefined;
    // The insert is the first look, so that even a run that ends at once finds its waiter listening.
    const found = await this.wakeups.waitFor(`run:${id}`, patience, async () => {
      if (accepted) return this.results.ifEnded(id);
      accepted = await this.insert(id, caller, request, destination);
      return accepted.id === id && patience.timeoutMs > 0 ? undefined : accepted;
    });
    const run = await (found === undefined
      ? this.results.load(id)
      : found.id === id
        ? found
        : this.results.waitForEnd(found, patience));
    // Again, since the caller may have lost their rights while they waited.
    if (patience.timeoutMs > 0) await this.access.require(caller, destination.scope);
    return run;
  }

  private async destinationOf(caller: Caller, request: Request): Promise<Destination> {
    const state = await this.projects.fetch(request.projectId);
    if (state === undefined) throw Problem.notFound(`The project ${request.projectId}`);
    const scope = scopeOf(state);
    await this.access.require(caller, scope);
    const environment = environmentIn(state, request.environment);
    checkEnvironmentRuns(environment, request.workflow);
    return { scope, environment, placement: placeRun(state, environment, request.memoryMib ?? null) };
  }

  private async insert(
    id: string,
    caller: Caller,
    request: Request,
    { scope, environment, placement }: Destination,
  ): Promise<Run> {
    const { workflow, input, timeoutMs = DEFAULT_TIMEOUT_MS, memoryMib = null } = request;
    const createdBy = caller.principal.credentialId;
    const row = {
      id,
      environmentId: environment.id,
      workflow,
      input,
      timeoutMs,
      memoryMib,
      createdBy,
      ...placement,
      ...caller.idempotency,
      auditId: newId('aud'),
      orgId: scope.orgId,
      ...actorOf(caller.principal),
      address: caller.address,
      requestId: caller.requestId,
    };
    const inserted = await this.inserts.add(row, input?.length);
    if (inserted === undefined) return this.earlierRun(caller, environment);

    const { minReplicas, maxReplicas } = environment.settings;
    const { hosting } = environment;
    const mayNeedWorker =
      hosting === 'managed' ? inserted.needsSideWorker || minReplicas < maxReplicas : hosting === 'serverless';
    if (mayNeedWorker && !this.recentlyScaled.has(environment.id)) {
      this.recentlyScaled.set(environment.id, true);
      this.jobs.enqueue('reconcile-environment', environment.id);
    }
    return {
      id,
      projectId: request.projectId,
      environment: environment.name,
      workflow,
      status: 'queued',
      waitingFor:
        hosting === 'managed' && targetOf(environment) === null
          ? 'environment_start'
          : inserted.needsSideWorker
            ? 'side_worker'
            : 'worker',
      retryOf: null,
      experimentOn: null,
      error: null,
      warnings: [],
      stepCount: 0,
      createdAt: inserted.createdAt.toISOString(),
      endedAt: null,
      input: new RawJson(input ?? 'null'),
      output: null,
      attempts: [],
    };
  }

  /** The run's own row holds its idempotency key, which keeps keyed submissions in the batch. */
  private async earlierRun({ principal, idempotency }: Caller, environment: EnvironmentState): Promise<Run> {
    const earlier =
      idempotency &&
      (await this.database.queries.run.findFirst({
        where: { createdBy: principal.credentialId, idempotencyKey: idempotency.key },
        select: { id: true, fingerprint: true },
      }));
    if (!earlier) throw Problem.notFound(`The environment ${environment.name}`);
    if (earlier.fingerprint !== idempotency.fingerprint) throw keyReused();
    return this.results.load(earlier.id);
  }
}
