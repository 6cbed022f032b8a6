import {
  type Caller,
  getMember,
  highestRole,
  Invitations,
  listMembers,
  Members,
  Orgs,
  type Person,
  requireAsExpected,
  saveRole,
} from '@berthage/access';
import type { Member, NewInvitation, Page, PageQuery, ProjectMember, ResponseOf, Role } from '@berthage/contracts';
import { Database, Problem } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Projects } from '../projects.service';
import { isProjectOf } from '../projects.store';

@Injectable()
export class ProjectMembers {
  constructor(
    private readonly database: Database,
    private readonly projects: Projects,
    private readonly orgs: Orgs,
    private readonly members: Members,
    private readonly invitations: Invitations,
  ) {}

  async list(caller: Caller, projectId: string, query: PageQuery): Promise<Page<ProjectMember>> {
    const { orgId } = await this.projects.open(caller, projectId);
    const page = await listMembers(this.database.queries, { orgId, projectId }, query);
    return { ...page, items: page.items.map((member) => inProject(member, projectId)) };
  }

  /** An invitation is to an organization or to one of its projects, and only this module can check the project. */
  invite(caller: Caller<Person>, slug: string, fields: NewInvitation): Promise<ResponseOf<'createInvitation'>> {
    const { role, projectId } = fields;
    return this.orgs.change(caller, slug, async (tx, org) => {
      await this.members.requireMayManage(tx, caller, org.id, [role]);
      if (projectId !== undefined) {
        if (role === 'owner') throw Problem.invalid({ field: 'role', message: 'a project has no owner' });
        if (!(await isProjectOf(tx, org.id, projectId))) throw Problem.notFound(`The project ${projectId}`);
      }
      return this.invitations.issue(tx, caller, org, fields);
    });
  }

  setRole(caller: Caller, projectId: string, userId: string, role: Role): Promise<ProjectMember> {
    return this.projects.change(caller, projectId, async (tx, { orgId }) => {
      const member = inProject(await getMember(tx, orgId, userId), projectId);
      const { user, projectRole } = member;
      requireAsExpected(caller, `the member ${user.name}`, member);
      await saveRole(tx, { orgId, projectId }, userId, role);
      return {
        result: inProject(await getMember(tx, orgId, userId), projectId),
        audit: { target: userId, before: { email: user.email, role: projectRole }, after: { email: user.email, role } },
      };
    });
  }
}

export function inProject({ user, role: orgRole, projects }: Member, projectId: string): ProjectMember {
  const projectRole = projects.find((grant) => grant.projectId === projectId)?.role ?? null;
  return { user, role: highestRole([orgRole, projectRole]) ?? 'viewer', orgRole, projectRole };
}
