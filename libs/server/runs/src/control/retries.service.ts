import type { Caller } from '@berthage/access';
import type { RetryOptions, Run, RunError, Size } from '@berthage/contracts';
import { loadProjectState, type ProjectState } from '@berthage/deployments';
import { newId, Problem, type Queries, type Rows } from '@berthage/platform';
import { Projects } from '@berthage/projects';
import { findFeaturesOfCode } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { findWorkflowOptions } from '../admission/workflow-options.store';
import { inheritChildren, type Parentage } from '../children/inherited-children.store';
import { inheritHold } from '../lifecycle/hold.store';
import { DEFAULT_TIMEOUT_MS } from '../lifecycle/run-clocks';
import { isUnsafe } from '../recovery-policy';
import { Results } from '../results/results.service';
import { findStep } from '../results/steps.store';
import { lockRun } from '../runs.store';
import { Arrivals } from '../submission/arrivals';
import { checkExperimentFits } from '../submission/check-experiment';
import { checkEnvironmentRuns } from '../submission/check-workflow';
import { placeRun } from '../submission/place-run';
import { isWait } from '../waits/is-wait';
import { inheritSignals } from '../waits/signals.store';
import { planRetry, type RecordedStep, type RetryPlan } from './plan-retry';
import { StorageLimit } from '../submission/storage-limit';
import { carryCalls, copySteps, findRetryFromSteps, findRunError, recordedSteps, resultBytesOf } from './retries.store';

/** Carried results reach the worker in one piece, not in pages. */
const MAX_CARRIED_BYTES = 16 * 1024 * 1024;

@Injectable()
export class Retries {
  constructor(
    private readonly projects: Projects,
    private readonly results: Results,
    private readonly storageLimit: StorageLimit,
    private readonly arrivals: Arrivals,
  ) {}

  async retry(caller: Caller, runId: string, options: RetryOptions): Promise<Run> {
    const run = await this.results.open(caller, runId);
    this.storageLimit.admit(run.environmentId);
    const id = await this.projects.change(caller, run, async (tx, project) => {
      const retryId = await this.startRetry(
        tx,
        await loadProjectState(tx, project),
        caller.principal.credentialId,
        runId,
        options,
      );
      return { result: retryId, audit: { target: runId, after: { runId: retryId, ...options } } };
    });
    return this.results.load(caller, id);
  }

  /** Returns the new run's id. A refusal comes before any write, so the transaction can go on to other runs. */
  async startRetry(
    tx: Queries,
    state: ProjectState,
    credentialId: string,
    runId: string,
    options: RetryOptions,
    asChild?: Parentage & { artifactId: string | null },
  ): Promise<string> {
    const run = await lockRun(tx, runId);
    const { environmentId, workflow, input, memoryMib, experimentOn } = run;
    const environment = state.environments.find(({ id }) => id === environmentId);
    if (environment === undefined) throw Problem.notFound(`The environment of ${runId}`);
    if (run.status !== 'failed' && run.status !== 'cancelled') {
      throw new Problem('INVALID_STATE', `${runId} is ${run.status}. Only a failed or cancelled run can be retried.`);
    }
    if (run.workerId !== null)
      throw new Problem('INVALID_STATE', `A worker is still stopping ${runId}. Try again in a few seconds.`);

    const keepsCode = options.artifact === 'original' || experimentOn !== null;
    const artifactId = asChild ? asChild.artifactId : keepsCode ? run.artifactId : null;
    if (artifactId === null) checkEnvironmentRuns(environment, workflow);
    if (experimentOn !== null) checkExperimentFits(state, environment, run.size as Size);
    const code = artifactId ?? environment.lastActive?.artifactId ?? null;
    const stated =
      experimentOn === null ? (await findWorkflowOptions(tx, environmentId, code)).get(workflow) : undefined;
    const placement = placeRun(state, environment, memoryMib, stated);
    const steps = options.fromStart ? undefined : await recordedSteps(tx, runId);
    const plan = steps && (await planSafely(tx, run, steps, options));

    if (code !== null && plan?.keep.some(isWait)) await checkCodeHasWaits(tx, run, code);

    const [id, timeoutMs] = [newId('run'), Number(run.timeoutMs)];
    await this.arrivals.insert(tx, [
      {
        id,
        environmentId,
        workflow,
        input,
        ...asChild,
        artifactId,
        experimentOn,
        ...placement,
        ...(experimentOn !== null && { size: run.size as Size, rememberedWithinMib: null }),
        timeoutMs: run.hasOwnTimeout || timeoutMs !== DEFAULT_TIMEOUT_MS ? timeoutMs : undefined,
        createdBy: credentialId,
        tags: run.tags,
        concurrencyKey: run.concurrencyKey,
        schedule: run.schedule,
        retryOf: runId,
        keyScope: options.fromStart ? undefined : (run.keyScope ?? runId),
      },
    ]);
    if (plan) {
      await copySteps(tx, run, id, plan.keep);
      await inheritHold(tx, id);
      await carryCalls(tx, run, id, plan.carry, new Set(steps.map(({ key }) => key)));
      await inheritChildren(tx, runId, id, options.repeatUnknown);
    }
    await inheritSignals(tx, runId, id);
    return id;
  }
}

/** The calls of unknown outcome that a retry makes again only with `repeatUnknown`. Without it, they would fail the retry. */
export async function callsToRepeat(db: Queries, runId: string): Promise<RecordedStep[]> {
  const [steps, endedBy] = [await recordedSteps(db, runId), endingStepOf(await findRunError(db, runId))];
  const keptAnyway = new Set(planRetry(steps, endedBy, true).keep);
  return planRetry(steps, endedBy, false).keep.filter(
    (step) => step.status === 'unknown_outcome' && !keptAnyway.has(step),
  );
}

function endingStepOf({ error }: Pick<Rows.Run, 'error'>): number | null {
  const stepId = error === null ? null : (JSON.parse(error) as RunError).stepId;
  return stepId === null ? null : Number(stepId);
}

/**
 * Refuses to retry a run that has waits on code whose SDK has none, since no worker of that code would ever take it.
 */
async function checkCodeHasWaits(tx: Queries, { id, environmentId }: Rows.Run, artifactId: string): Promise<void> {
  if ((await findFeaturesOfCode(tx, environmentId, artifactId))?.includes('waits') ?? true) return;
  throw new Problem('INVALID_STATE', `${id} has waits in its journal, and the SDK of the present code has no waits.`, {
    fixes: [{ command: `berthage runs retry ${id} --artifact original`, description: 'retries it on its own code' }],
  });
}

/** Refuses a retry that could not keep an unsafe call from being made again. */
async function planSafely(
  tx: Queries,
  run: Rows.Run,
  steps: readonly RecordedStep[],
  { repeatUnknown }: RetryOptions,
): Promise<RetryPlan> {
  // Two runs that went on from the same steps would each make the calls that come after them.
  const earlier = await findRetryFromSteps(tx, run.id);
  if (earlier) {
    throw new Problem('RETRY_WOULD_REPEAT', `${run.id} has already been retried, as ${earlier.id}.`, {
      fixes: [
        { command: `berthage runs show ${earlier.id}`, description: 'shows that run, which can be retried in turn' },
      ],
    });
  }

  const endedBy = endingStepOf(run);
  const ending = endedBy === null ? null : await findStep(tx, run.id, endedBy);
  if (
    ending?.status === 'failed' &&
    isUnsafe(ending) &&
    !repeatUnknown &&
    ending.result?.startsWith('{"tookEffect":true')
  ) {
    throw new Problem(
      'RETRY_WOULD_REPEAT',
      `The call to ${ending.name} took effect; only its result could not be stored.`,
      {
        fixes: [
          {
            command: `berthage runs retry ${run.id} --repeat-unknown`,
            description: 'makes the call again, with the same idempotency key',
          },
        ],
      },
    );
  }

  const plan = planRetry(steps, endedBy, repeatUnknown);
  if ((await resultBytesOf(tx, run.id, plan.carry)) > MAX_CARRIED_BYTES) {
    throw new Problem(
      'RETRY_WOULD_REPEAT',
      `The unsafe calls that ${run.id} made after its failure returned more than a retry can carry.`,
      {
        fixes: [{ command: `berthage runs retry ${run.id} --from-start`, description: 'makes every call again' }],
      },
    );
  }
  return plan;
}
