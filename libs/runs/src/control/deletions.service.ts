import type { Caller } from '@berthage/access';
import { stopDeployments } from '@berthage/deployments';
import { Jobs, Problem, type Queries, type Rows } from '@berthage/platform';
import { getEnvironment, markEnvironmentDeleted, markProjectDeleted, Projects } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { Endings } from '../endings.service';
import { cancelEnvironmentRuns } from '../endings.store';

/** Deleting marks the row and cancels runs. The fleet then removes the workers, and later the rest. */
@Injectable()
export class Deletions {
  constructor(
    private readonly projects: Projects,
    private readonly endings: Endings,
    private readonly jobs: Jobs,
  ) {}

  async deleteEnvironment(caller: Caller, projectId: string, name: string, force: boolean): Promise<void> {
    await this.projects.change(caller, projectId, async (tx, project) => {
      await this.remove(tx, await getEnvironment(tx, project, name), force);
      return { result: null, audit: { target: name } };
    });
  }

  async deleteProject(caller: Caller, projectId: string, force: boolean): Promise<void> {
    await this.projects.change(caller, projectId, async (tx, { slug }) => {
      for (const environment of await tx.environment.findMany({ where: { projectId, deletedAt: null } }))
        await this.remove(tx, environment, force);
      await markProjectDeleted(tx, projectId);
      return { result: null, audit: { target: projectId, before: { slug } } };
    });
  }

  private async remove(tx: Queries, { id, name }: Rows.Environment, force: boolean): Promise<void> {
    if (!force && (await tx.run.findFirst({ where: { environmentId: id, endedAt: null }, select: { id: true } }))) {
      throw new Problem(
        'IN_USE',
        `${name} has unfinished runs. Wait for them, or delete with --force (?force=true) to cancel them.`,
      );
    }
    await markEnvironmentDeleted(tx, id);
    await stopDeployments(tx, id);
    this.endings.announce(tx, await cancelEnvironmentRuns(tx, id));
    this.jobs.enqueueAfterCommit(tx, 'reconcile-environment', id);
  }
}
