import { Access, type Caller, type Changed, type NamedScope, Orgs } from '@berthage/access';
import { countOf, type Page, type Project, type QueryOf } from '@berthage/contracts';
import { Database, newestFirst, newId, Problem, type Queries, toPage } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import {
  findProject,
  findProjects,
  insertEnvironment,
  lockProject,
  type ProjectRecord,
  readableBy,
} from './projects.store';

const FIRST_ENVIRONMENTS = ['preview', 'staging', 'production'];

/** The door to everything in a project: no other module reads or changes a project's data without coming through it. */
@Injectable()
export class Projects {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
    private readonly orgs: Orgs,
  ) {}

  async open(caller: Caller, projectId: string, name = `The project ${projectId}`): Promise<ProjectRecord> {
    const project = await this.find(projectId, name);
    await this.access.require(caller, scopeOf(project, name));
    return project;
  }

  /** For a thing that was looked up by its id alone: one in a project that the caller may not see is as good as missing. */
  async openOwnerOf<Thing extends { projectId: string }>(
    caller: Caller,
    name: string,
    thing: Thing | null | undefined,
  ): Promise<Thing> {
    if (!thing) throw Problem.notFound(name);
    await this.open(caller, thing.projectId, name);
    return thing;
  }

  /** `Access.change`, under the project's lock. */
  async change<Result>(
    caller: Caller,
    projectId: string,
    work: (tx: Queries, project: ProjectRecord) => Promise<Changed<Result>>,
  ): Promise<Result> {
    const name = `The project ${projectId}`;
    return this.access.change(caller, scopeOf(await this.find(projectId, name), name), async (tx) => {
      const locked = await lockProject(tx, projectId);
      if (locked?.deletedAt !== null) throw Problem.notFound(name);
      return work(tx, locked);
    });
  }

  async list(caller: Caller, query: QueryOf<'listProjects'>): Promise<Page<Project>> {
    const principal = await this.access.refreshed(caller);
    const visible = principal.user.operator ? {} : readableBy(principal);
    const { where, ...page } = newestFirst(query, {
      ...visible,
      deletedAt: null,
      slug: query.slug,
      org: { slug: query.org },
    });
    return toPage(await findProjects(this.database.queries, where, page), query, ({ id }) => id, toProject);
  }

  async create(caller: Caller, orgSlug: string, slug: string): Promise<Project> {
    const { org, scope } = await this.orgs.open(caller, orgSlug);
    return this.access.change(caller, scope, async (tx) => {
      await tx.$executeRaw`SELECT FROM organizations WHERE id = ${org.id} FOR NO KEY UPDATE`;
      const inOrg = { orgId: org.id, deletedAt: null };
      if ((await tx.project.count({ where: { ...inOrg, slug } })) > 0) {
        throw new Problem('ALREADY_EXISTS', `There is already a project ${orgSlug}/${slug}.`);
      }
      const plan = await tx.plan.findUniqueOrThrow({ where: { name: org.planName } });
      if ((await tx.project.count({ where: inOrg })) >= plan.maxProjects) {
        const allowed = countOf(plan.maxProjects, 'project');
        throw new Problem(
          'QUOTA_EXCEEDED',
          `The plan ${plan.name} allows ${orgSlug} ${allowed}. Delete one, or ask an operator for a larger plan.`,
        );
      }

      const { id, createdAt } = await tx.project.create({ data: { id: newId('prj'), orgId: org.id, slug } });
      for (const name of FIRST_ENVIRONMENTS) await insertEnvironment(tx, id, { name, hosting: 'managed' });
      const quota = { cpuMillis: plan.cpuMillis, memoryMib: plan.memoryMib };
      return {
        result: toProject({ id, org: orgSlug, slug, quota, createdAt }),
        audit: { target: id, after: { slug } },
      };
    });
  }

  private async find(projectId: string, name: string): Promise<ProjectRecord> {
    const project = await findProject(this.database.queries, projectId);
    if (project?.deletedAt !== null) throw Problem.notFound(name);
    return project;
  }
}

export function scopeOf({ id, orgId }: Pick<ProjectRecord, 'id' | 'orgId'>, name = `The project ${id}`): NamedScope {
  return { name, orgId, projectId: id };
}

export function toProject({ id, org, slug, quota, createdAt }: Pick<ProjectRecord, keyof Project>): Project {
  return { id, org, slug, quota, createdAt: createdAt.toISOString() };
}
