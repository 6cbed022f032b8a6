import type { Caller } from '@berthage/access';
import type { ParamsOf, WorkflowNeeds } from '@berthage/contracts';
import { afterCommit, Database, Jobs, Problem, Wakeups } from '@berthage/platform';
import { getEnvironment, Projects } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { bringRunsBack } from '../placement.store';
import { Learner } from './learner.service';
import { deleteNeeds, isWorkflowKnown } from './needs.store';
import { loadWorkflowNeeds } from './workflow-needs';

type Target = ParamsOf<'listMemoryNeeds'>;

/** Shows and resets what was learned of an environment's workflows. */
@Injectable()
export class Needs {
  constructor(
    private readonly database: Database,
    private readonly projects: Projects,
    private readonly learner: Learner,
    private readonly wakeups: Wakeups,
    private readonly jobs: Jobs,
  ) {}

  async list(caller: Caller, target: Target): Promise<WorkflowNeeds> {
    return { items: await loadWorkflowNeeds(this.database.queries, await this.open(caller, target)) };
  }

  /** Without a workflow, it resets them all. */
  async reset(caller: Caller, target: Target, workflow: string | undefined): Promise<WorkflowNeeds> {
    const environmentId = await this.open(caller, target);
    return this.projects.change(caller, target.projectId, async (tx) => {
      if (workflow !== undefined && !(await isWorkflowKnown(tx, environmentId, workflow)))
        throw Problem.notFound(`The workflow ${workflow} of ${target.environment}`);
      await deleteNeeds(tx, environmentId, workflow);
      await bringRunsBack(tx, environmentId, workflow ?? null);
      afterCommit(tx, () => this.wakeups.wake(`queue:${environmentId}`));
      this.jobs.enqueueAfterCommit(tx, 'reconcile-environment', environmentId);
      return {
        result: { items: await loadWorkflowNeeds(tx, environmentId) },
        audit: { target: target.environment, after: { workflow: workflow ?? null } },
      };
    });
  }

  /** Resolves with the environment's id, once the light runs that this server has seen there are stored too. */
  private async open(caller: Caller, { projectId, environment }: Target): Promise<string> {
    const project = await this.projects.open(caller, projectId);
    const { id } = await getEnvironment(this.database.queries, project, environment);
    await this.learner.saveUnsaved(id);
    return id;
  }
}
