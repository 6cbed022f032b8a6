import { Access, type Caller, markOrgDeleted, Orgs } from '@berthage/access';
import { loadProjectState, requireEnvironmentAsExpected, stopDeployments } from '@berthage/deployments';
import { Jobs, Problem, type Queries, type Rows } from '@berthage/platform';
import { getEnvironment, lockProject, markEnvironmentDeleted, markProjectDeleted, Projects } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { Endings } from '../endings.service';
import { cancelEnvironmentRuns } from '../lifecycle/abort.store';
import { hasUnfinishedRuns } from '../runs.store';
import { liveEnvironmentsOf, liveProjectsOf } from './deletions.store';

/** Deleting marks the row and cancels runs. The fleet then removes the workers, and retention the rest. */
@Injectable()
export class Deletions {
  constructor(
    private readonly access: Access,
    private readonly orgs: Orgs,
    private readonly projects: Projects,
    private readonly endings: Endings,
    private readonly jobs: Jobs,
  ) {}

  async deleteEnvironment(caller: Caller, projectId: string, name: string, force: boolean): Promise<void> {
    await this.projects.change(caller, projectId, async (tx, project) => {
      requireEnvironmentAsExpected(caller, await loadProjectState(tx, project), name);
      await this.remove(tx, project.slug, await getEnvironment(tx, project, name), force);
      return { result: null, audit: { target: name } };
    });
  }

  async deleteProject(caller: Caller, projectId: string, force: boolean): Promise<void> {
    if (await this.access.firstAnswer(caller)) return;
    await this.projects.change(caller, projectId, async (tx, { slug }) => {
      await this.removeProject(tx, { id: projectId, slug }, force);
      return { result: null, audit: { target: projectId, before: { slug } } };
    });
  }

  async deleteOrg(caller: Caller, slug: string, force: boolean): Promise<void> {
    if (await this.access.firstAnswer(caller)) return;
    await this.orgs.change(caller, slug, async (tx, { id: orgId }) => {
      const projects = await liveProjectsOf(tx, orgId);
      for (const project of projects) {
        await lockProject(tx, project.id);
        await this.removeProject(tx, project, force);
      }
      await markOrgDeleted(tx, orgId);
      return { result: null, audit: { target: orgId, before: { slug, projects: projects.map((one) => one.slug) } } };
    });
  }

  private async removeProject(tx: Queries, { id, slug }: { id: string; slug: string }, force: boolean): Promise<void> {
    for (const environment of await liveEnvironmentsOf(tx, id)) await this.remove(tx, slug, environment, force);
    await markProjectDeleted(tx, id);
  }

  private async remove(
    tx: Queries,
    projectSlug: string,
    { id, name }: Rows.Environment,
    force: boolean,
  ): Promise<void> {
    if (!force && (await hasUnfinishedRuns(tx, id))) {
      throw new Problem(
        'IN_USE',
        `${name} of ${projectSlug} has unfinished runs. Wait for them, or delete with --force (?force=true) to cancel them.`,
      );
    }
    await markEnvironmentDeleted(tx, id);
    await stopDeployments(tx, id);
    this.endings.announce(tx, await cancelEnvironmentRuns(tx, id));
    this.jobs.enqueueAfterCommit(tx, 'reconcile-environment', id);
  }
}
