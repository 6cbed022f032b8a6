import { Access, type Caller, type Changed, lockOrg, type NamedScope, Orgs, searchAuditLog } from '@berthage/access';
import {
  type AuditEntry,
  type AuditFilter,
  countOf,
  operations,
  type Page,
  type Project,
  type QueryOf,
} from '@berthage/contracts';
import { Database, newestFirst, newId, Problem, type Queries, toPage } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { findProject, findProjects, insertEnvironment, lockProject, type ProjectRecord } from './projects.store';
import { knownTo, NEWEST_OF_ONES_OWN } from './visibility';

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
      // Who may do what changes under the organization's lock, and so does an admin's making of a token.
      if (operations[caller.operation].access === 'administer') await lockOrg(tx, scope.orgId);
      const locked = await lockProject(tx, projectId);
      if (locked?.deletedAt !== null) throw Problem.notFound(name);
      await this.access.confirm(tx, caller, scope);
      return work(tx, locked);
    });
  }

  async list(caller: Caller, query: QueryOf<'listProjects'>): Promise<Page<Project>> {
    const principal = await this.access.refreshed(caller);
    const { where, ...page } = newestFirst(query, {
      ...knownTo(principal),
      deletedAt: null,
      slug: query.slug,
      org: { slug: query.org },
      createdAt: { gte: query.from, lt: query.to },
    });
    const order = principal.user?.operator ? page : { ...page, orderBy: NEWEST_OF_ONES_OWN };
    return toPage(await findProjects(this.database.queries, where, order), query, ({ id }) => id, toProject);
  }

  async auditLog(caller: Caller, projectId: string, filter: AuditFilter): Promise<Page<AuditEntry>> {
    const { orgId } = await this.open(caller, projectId);
    return searchAuditLog(this.database.queries, { orgId, projectId }, filter);
  }

  create(caller: Caller, orgSlug: string, slug: string): Promise<Project> {
    return this.orgs.change(caller, orgSlug, async (tx, org) => {
      const inOrg = { orgId: org.id, deletedAt: null };
      if ((await tx.project.count({ where: { ...inOrg, slug } })) > 0) {
        throw new Problem('ALREADY_EXISTS', `There is already a project ${orgSlug}/${slug}.`);
      }
      const plan = await tx.plan.findUniqueOrThrow({ where: { name: org.planName } });
      const quota = { cpuMillis: plan.cpuMillis, memoryMib: plan.memoryMib };
      const projects = (await tx.project.count({ where: inOrg })) + 1;
      if (projects > plan.maxProjects) {
        const allowed = countOf(plan.maxProjects, 'project');
        throw new Problem(
          'QUOTA_EXCEEDED',
          `The plan ${plan.name} allows ${orgSlug} ${allowed}. Delete one, or ask an operator for a larger plan.`,
          {
            quota: { ...quota, projects: plan.maxProjects },
            needed: { cpuMillis: 0, memoryMib: 0, projects },
            fixes: [],
          },
        );
      }

      const { id, createdAt } = await tx.project.create({ data: { id: newId('prj'), orgId: org.id, slug } });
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

export function toProject({ id, org, slug, quota, createdAt }: Pick<ProjectRecord, keyof Project>): Project {
  return { id, org, slug, quota, createdAt: createdAt.toISOString() };
}
