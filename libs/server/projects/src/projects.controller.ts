import { type Call, Orgs } from '@berthage/access';
import type { Page, Project } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { Projects } from './projects.service';
import { toProject } from './projects.store';

@Controller()
export class ProjectsController {
  constructor(
    private readonly projects: Projects,
    private readonly orgs: Orgs,
  ) {}

  @Route('listProjects')
  list(@Checked() { caller, query }: Call<'listProjects'>): Promise<Page<Project>> {
    return this.projects.list(caller, query);
  }

  @Route('listOrgProjects')
  async listInOrg(@Checked() { caller, params, query }: Call<'listOrgProjects'>): Promise<Page<Project>> {
    const { org } = await this.orgs.open(caller, params.org);
    return this.projects.list(caller, { ...query, org: org.slug });
  }

  @Route('createProject')
  create(@Checked() { caller, params, body }: Call<'createProject'>): Promise<Project> {
    return this.projects.create(caller, params.org, body.slug);
  }

  @Route('getProject')
  async get(@Checked() { caller, params }: Call<'getProject'>): Promise<Project> {
    return toProject(await this.projects.open(caller, params.projectId));
  }
}
