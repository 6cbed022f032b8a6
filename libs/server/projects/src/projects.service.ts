import { Access, type Caller, type Changed, lockOrg, type NamedScope, Orgs } from '@berthage/access';
import { getPlanOf } from '@berthage/catalogue';
import { countOf, operations, type Page, type Plan, type Project, type QueryOf } from '@berthage/contracts';
import { Database, Problem, type Queries } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { insertEnvironment } from './environments.store';
import {
  countProjects,
  findProject,
  insertProject,
  isSlugTaken,
  listProjects,
  lockProject,
  type ProjectRecord,
  toProject,
} from './projects.store';

const FIRST_ENVIRONMENTS = ['preview', 'staging', 'production'];

/** Something in a project, with the id or the name of its environment if it has one. */
interface Owned {
  projectId: string;
  environmentId?: string | undefined;
  environment?: string | object;
}

/** The door to everything in a project: no other module reads or changes a project's data without coming through it. */
@Injectable()
export class Projects {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
    private readonly orgs: Orgs,
  ) {}

  async open(caller: Caller, projectId: string): Promise<ProjectRecord> {
    const project = await this.find(projectId, `The project ${projectId}`);
    await this.access.require(caller, scopeOf(project));
    return project;
  }

  /** For a thing that was looked up by its id alone: one in a project that the caller may not see is as good as missing. */
  async openOwnerOf<Thing extends Owned>(
    caller: Caller,
    name: string,
    thing: Thing | null | undefined,
  ): Promise<Thing> {
    if (!thing) throw Problem.notFound(name);
    const { projectId, environmentId, environment } = thing;
    const where = { environmentId, environment: typeof environment === 'string' ? environment : undefined };
    await this.access.require(caller, { ...scopeOf(await this.find(projectId, name), name), ...where });
    return thing;
  }

  /** `Access.change`, under the project's lock. Where the path names no environment, the target has to. */
  async change<Result>(
    caller: Caller,
    target: string | Owned,
    work: (tx: Queries, project: ProjectRecord) => Promise<Changed<Result>>,
  ): Promise<Result> {
    const { projectId, environmentId }: Owned = typeof target === 'string' ? { projectId: target } : target;
    const name = `The project ${projectId}`;
    const scope = { ...scopeOf(await this.find(projectId, name)), environmentId };
    return this.access.change(caller, scope, async (tx) => {
      // Roles change under the organization's lock. An admin's operation takes it too, so that someone who is being
      // removed cannot make a token or give a role at the same moment.
      if (operations[caller.operation].access === 'administer') await lockOrg(tx, scope.orgId);
      const locked = await lockProject(tx, projectId);
      if (locked?.deletedAt !== null) throw Problem.notFound(name);
      await this.access.confirm(tx, caller, scope);
      return work(tx, locked);
    });
  }

  async list(caller: Caller, query: QueryOf<'listProjects'>): Promise<Page<Project>> {
    return listProjects(this.database.queries, await this.access.refreshed(caller), query);
  }

  create(caller: Caller, orgSlug: string, slug: string): Promise<Project> {
    return this.orgs.change(caller, orgSlug, async (tx, org) => {
      if (await isSlugTaken(tx, org.id, slug))
        throw new Problem('ALREADY_EXISTS', `There is already a project ${orgSlug}/${slug}.`);
      const plan = await getPlanOf(tx, org);
      const projects = (await countProjects(tx, org.id)) + 1;
      if (projects > plan.maxProjects) throw tooManyProjects(orgSlug, plan, projects);

      const { id, createdAt } = await insertProject(tx, org.id, slug);
      const quota = { cpuMillis: plan.cpuMillis, memoryMib: plan.memoryMib };
      for (const name of FIRST_ENVIRONMENTS) await insertEnvironment(tx, id, { name, hosting: 'managed' });
      return {
        result: toProject({ id, org: orgSlug, slug, quota, createdAt }),
        audit: { target: id, projectId: id, after: { slug } },
      };
    });
  }

  private async find(projectId: string, name: string): Promise<ProjectRecord> {
    const project = await findProject(this.database.queries, projectId);
    if (project?.deletedAt !== null) throw Problem.notFound(name);
    return project;
  }
}

export function scopeOf(
  { id, orgId }: Pick<ProjectRecord, 'id' | 'orgId'>,
  name = `The project ${id}`,
): NamedScope & { orgId: string } {
  return { name, orgId, projectId: id };
}

function tooManyProjects(org: string, { name, cpuMillis, memoryMib, maxProjects }: Plan, projects: number): Problem {
  const allowed = countOf(maxProjects, 'project');
  return new Problem(
    'QUOTA_EXCEEDED',
    `The plan ${name} allows ${org} ${allowed}. Delete one, or ask an operator for a larger plan.`,
    {
      quota: { cpuMillis, memoryMib, projects: maxProjects },
      needed: { cpuMillis: 0, memoryMib: 0, projects },
      fixes: [],
    },
  );
}
