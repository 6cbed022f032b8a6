import type { Member, Page, PageQuery, Role } from '@berthage/contracts';
import { Database, Problem, type Queries } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Access, INSTALLATION } from '../access.service';
import type { Caller } from '../caller';
import { requireAsExpected } from '../precondition';
import type { Person } from '../principal';
import { getMember, listMembers, removeFromOrg, saveRole } from './members.store';
import { Orgs } from './orgs.service';
import { lockOrg } from './orgs.store';

@Injectable()
export class Members {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
    private readonly orgs: Orgs,
  ) {}

  async list(caller: Caller, slug: string, query: PageQuery): Promise<Page<Member>> {
    const { org } = await this.orgs.open(caller, slug);
    return listMembers(this.database.queries, { orgId: org.id, projectId: null }, query);
  }

  setRole(caller: Caller<Person>, slug: string, userId: string, role: Role): Promise<Member> {
    return this.orgs.change(caller, slug, async (tx, { id: orgId }) => {
      const member = await getMember(tx, orgId, userId);
      await this.requireMayManage(tx, caller, orgId, [member.role, role]);
      requireAsExpected(caller, `the member ${member.user.name}`, member);
      await saveRole(tx, { orgId, projectId: null }, userId, role);
      const { email } = member.user;
      return {
        result: { ...member, role },
        audit: { target: userId, before: { email, role: member.role }, after: { email, role } },
      };
    });
  }

  async leave(caller: Caller<Person>, slug: string): Promise<void> {
    await this.access.change(caller, INSTALLATION, async (tx) => {
      const { user, grants } = await this.access.refreshed(caller, tx);
      const grant = grants.find(({ orgSlug }) => orgSlug === slug);
      if (grant === undefined) throw Problem.notFound(`The organization ${slug}`);
      const { id: orgId } = await lockOrg(tx, grant.orgId);
      const { role, projects } = await getMember(tx, orgId, user.id);
      await removeFromOrg(tx, orgId, user.id);
      return { result: null, audit: { target: user.id, orgId, before: { role, projects } } };
    });
  }

  /** An admin manages every role but the owner's. */
  async requireMayManage(tx: Queries, caller: Caller<Person>, orgId: string, roles: (Role | null)[]): Promise<void> {
    if (!roles.includes('owner')) return;
    const { grants } = await this.access.refreshed(caller, tx);
    if (!grants.some((grant) => grant.orgId === orgId && grant.role === 'owner'))
      throw new Problem('FORBIDDEN', 'Only an owner can make, change or remove an owner.');
  }
}
