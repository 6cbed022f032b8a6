import type { Caller } from '@berthage/access';
import type { ParamsOf, Resolution, ResponseOf, Run } from '@berthage/contracts';
import { environmentIn, loadProjectState } from '@berthage/deployments';
import { afterCommit, Jobs, Problem, Wakeups } from '@berthage/platform';
import { Projects } from '@berthage/projects';
import { Workers } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { Endings } from '../endings.service';
import { abortRun, failRunsOnArtifact } from '../lifecycle/abort.store';
import { resolveHeldStep } from '../lifecycle/hold.store';
import { canMove } from '../lifecycle/run-lifecycle';
import { Results } from '../results/results.service';
import { stepIndexOf } from '../results/steps.service';
import { findStep } from '../results/steps.store';
import { runError } from '../run-error';
import { lockRun } from '../runs.store';

/** What a person or a program can do to runs that are under way. */
@Injectable()
export class RunControl {
  constructor(
    private readonly projects: Projects,
    private readonly workers: Workers,
    private readonly results: Results,
    private readonly endings: Endings,
    private readonly wakeups: Wakeups,
    private readonly jobs: Jobs,
  ) {}

  async cancel(caller: Caller, runId: string): Promise<Run> {
    await this.projects.change(caller, await this.results.open(caller, runId), async (tx) => {
      const { status } = await lockRun(tx, runId);
      // Cancelling a run twice is harmless.
      if (!canMove('abort', status) && status !== 'cancelled')
        throw new Problem('INVALID_STATE', `${runId} has already ${status}.`);
      this.endings.announce(tx, await abortRun(tx, runId, null));
      return { result: null, audit: { target: runId, before: { status } } };
    });
    return this.results.load(caller, runId);
  }

  async resolve(
    caller: Caller,
    { runId, stepId }: ParamsOf<'resolveStep'>,
    outcome: Resolution['outcome'],
    result: string | null,
  ): Promise<Run> {
    const { projectId, environmentId } = await this.results.open(caller, runId);
    const index = stepIndexOf(stepId);
    await this.projects.change(caller, { projectId, environmentId }, async (tx) => {
      const run = await lockRun(tx, runId);
      const step = await findStep(tx, runId, index);
      if (step === null) throw Problem.notFound(`The step ${stepId}`);
      if (step.status !== 'held')
        throw new Problem('INVALID_STATE', `Step ${stepId} (${step.name}) is ${step.status}, not held.`);
      if (!canMove('resolve', run.status)) throw new Problem('INVALID_STATE', `${runId} is ${run.status}, not held.`);

      await resolveHeldStep(tx, runId, index, outcome, outcome === 'failed' ? failureOf(step.name, result) : result);
      afterCommit(tx, () => this.wakeups.wake(`queue:${environmentId}`));
      afterCommit(tx, () => this.wakeups.wake(`progress:${runId}`));
      this.jobs.enqueueAfterCommit(tx, 'reconcile-environment', environmentId);
      return { result: null, audit: { target: runId, after: { stepId, outcome } } };
    });
    return this.results.load(caller, runId);
  }

  async retire(caller: Caller, deploymentId: string): Promise<ResponseOf<'retireDeployment'>> {
    const deployment = await this.workers.openDeployment(caller, deploymentId);
    const { artifactId, environment } = deployment;
    return this.projects.change(caller, deployment, async (tx, project) => {
      const { rollingOut, active, stopped } = environmentIn(await loadProjectState(tx, project), environment.name);
      if ([rollingOut, active, stopped].some((current) => current?.artifactId === artifactId)) {
        throw new Problem(
          'INVALID_STATE',
          `${environment.name} still runs the code of ${deploymentId}. Deploy other code first.`,
        );
      }
      const error = runError('ARTIFACT_RETIRED', `The code that the run began on was retired (${deploymentId}).`);
      let failedRuns = 0;
      for (
        let batch;
        (batch = await failRunsOnArtifact(tx, environment.id, artifactId, error)).length > 0;
        failedRuns += batch.length
      ) {
        this.endings.announce(tx, batch);
      }
      return { result: { artifactId, failedRuns }, audit: { target: deploymentId, after: { failedRuns } } };
    });
  }
}

/** The error that the workflow will get. A result that is a string is its message; any other is shown as JSON. */
function failureOf(tool: string, result: string | null): string {
  const reason = result?.startsWith('"') ? (JSON.parse(result) as string) : result;
  return JSON.stringify({ name: 'Error', message: reason ?? `The call to ${tool} was resolved as failed.` });
}
