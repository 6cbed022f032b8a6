import { type Caller, markOrgDeleted, Orgs } from '@berthage/access';
import { stopDeployments } from '@berthage/deployments';
import { Jobs, Problem, type Queries, type Rows } from '@berthage/platform';
import { getEnvironment, lockProject, markEnvironmentDeleted, markProjectDeleted, Projects } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { Endings } from '../endings.service';
import { cancelEnvironmentRuns } from '../endings.store';

/** Deleting marks the row and cancels runs. The fleet then removes the workers, and retention the rest. */
@Injectable()
export class Deletions {
  constructor(
    private readonly orgs: Orgs,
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
      await this.removeProject(tx, projectId, force);
      return { result: null, audit: { target: projectId, before: { slug } } };
    });
  }

  async deleteOrg(caller: Caller, slug: string, force: boolean): Promise<void> {
    await this.orgs.change(caller, slug, async (tx, { id: orgId }) => {
      const projects = await tx.project.findMany({ where: { orgId, deletedAt: null }, orderBy: { id: 'asc' } });
      for (const { id } of projects) {
        await lockProject(tx, id);
        await this.removeProject(tx, id, force);
      }
      await markOrgDeleted(tx, orgId);
      return { result: null, audit: { target: orgId, before: { slug, projects: projects.map((one) => one.slug) } } };
    });
  }

  private async removeProject(tx: Queries, projectId: string, force: boolean): Promise<void> {
    for (const environment of await tx.environment.findMany({ where: { projectId, deletedAt: null } }))
      await this.remove(tx, environment, force);
    await markProjectDeleted(tx, projectId);
  }

  private async remove(tx: Queries, { id, name, projectId }: Rows.Environment, force: boolean): Promise<void> {
    if (!force && (await tx.run.findFirst({ where: { environmentId: id, endedAt: null }, select: { id: true } }))) {
      const { slug } = await tx.project.findUniqueOrThrow({ where: { id: projectId } });
      throw new Problem(
        'IN_USE',
        `${name} of ${slug} has unfinished runs. Wait for them, or delete with --force (?force=true) to cancel them.`,
      );
    }
    await markEnvironmentDeleted(tx, id);
    await stopDeployments(tx, id);
    this.endings.announce(tx, await cancelEnvironmentRuns(tx, id));
    this.jobs.enqueueAfterCommit(tx, 'reconcile-environment', id);
  }
}
