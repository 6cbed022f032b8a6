import type { Caller } from '@berthage/access';
import type { BodyOf, ResponseOf, Size } from '@berthage/contracts';
import { environmentIn, findDeployment, loadProjectState } from '@berthage/deployments';
import { newId, Problem } from '@berthage/platform';
import { Projects } from '@berthage/projects';
import { Workers } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import type { NewRunRow } from '../lifecycle/submit.store';
import { Results } from '../results/results.service';
import { Arrivals } from './arrivals';
import { checkExperimentFits } from './check-experiment';
import { checkWorkflow } from './check-workflow';
import { QueueLimit } from './queue-limit';

type Request = Omit<BodyOf<'startExperiment'>, 'inputs'> & { inputs: string[] };

/** An experiment's runs use a deployment's own artifact and its own copy of the size, whatever runs there now. */
@Injectable()
export class Experiments {
  constructor(
    private readonly projects: Projects,
    private readonly workers: Workers,
    private readonly queueLimit: QueueLimit,
    private readonly results: Results,
    private readonly arrivals: Arrivals,
  ) {}

  async start(
    caller: Caller,
    deploymentId: string,
    { workflow, inputs, timeoutMs }: Request,
  ): Promise<ResponseOf<'startExperiment'>> {
    const deployment = await this.workers.openDeployment(caller, deploymentId);
    const { artifactId, environmentId } = deployment;
    const size = deployment.size as Size;
    if (deployment.status === 'failed' && deployment.workflows.length === 0) {
      throw new Problem(
        'INVALID_STATE',
        `No worker of ${deploymentId} ever became ready, so nothing can be run on it.`,
      );
    }
    checkWorkflow(workflow, deployment, deploymentId);
    await this.queueLimit.admit(deployment.environment, inputs.length);

    return this.projects.change(caller, deployment, async (tx, project) => {
      // Retention may have taken it, and its artifact, while this waited for the lock.
      if ((await findDeployment(tx, deploymentId)) === undefined)
        throw Problem.notFound(`The deployment ${deploymentId}`);
      const state = await loadProjectState(tx, project);
      checkExperimentFits(state, environmentIn(state, deployment.environment.name), size);

      const shared = {
        environmentId,
        workflow,
        timeoutMs,
        artifactId,
        size,
        experimentOn: deploymentId,
        createdBy: caller.principal.credentialId,
      };
      const rows = inputs.map((input): NewRunRow => ({
        ...shared,
        id: newId('run'),
        input,
        memoryMib: null,
        maxSharing: null,
        escalated: false,
        rememberedWithinMib: null,
      }));
      await this.arrivals.insert(tx, rows);
      const runs = await this.results.summaries(
        tx,
        rows.map(({ id }) => id),
      );
      return {
        result: { deploymentId, runs },
        audit: { target: deploymentId, after: { workflow, runs: rows.length } },
      };
    });
  }
}
