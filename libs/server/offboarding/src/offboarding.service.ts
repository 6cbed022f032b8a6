import {
  type Caller,
  getMember,
  Members,
  Orgs,
  type Person,
  removeFromOrg,
  requireAsExpected,
  saveRole,
} from '@berthage/access';
import type { LeftBehind } from '@berthage/contracts';
import { Problem } from '@berthage/platform';
import { inProject, Projects } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { findLeftBehind } from './left-behind.store';

/** Takes a member's roles away, and reports what they set up. That belongs to the project, so it goes on working. */
@Injectable()
export class Offboarding {
  constructor(
    private readonly orgs: Orgs,
    private readonly members: Members,
    private readonly projects: Projects,
  ) {}

  removeMember(caller: Caller<Person>, slug: string, userId: string): Promise<LeftBehind> {
    return this.orgs.change(caller, slug, async (tx, { id: orgId }) => {
      const { user, ...roles } = await getMember(tx, orgId, userId);
      await this.members.requireMayManage(tx, caller, orgId, [roles.role]);
      requireAsExpected(caller, `the member ${user.name}`, { user, ...roles });
      await removeFromOrg(tx, orgId, userId);
      return {
        result: await findLeftBehind(tx, { createdBy: userId, orgId }),
        audit: { target: userId, before: { email: user.email, ...roles } },
      };
    });
  }

  clearProjectRole(caller: Caller, projectId: string, userId: string): Promise<LeftBehind> {
    return this.projects.change(caller, projectId, async (tx, { orgId }) => {
      const member = inProject(await getMember(tx, orgId, userId), projectId);
      const { user, projectRole: role } = member;
      requireAsExpected(caller, `the member ${user.name}`, member);
      if (role === null)
        throw new Problem('INVALID_STATE', `${user.email ?? user.name} has no role of their own in this project.`);
      await saveRole(tx, { orgId, projectId }, userId, null);
      return {
        result: await findLeftBehind(tx, { createdBy: userId, orgId, projectId }),
        audit: { target: userId, before: { email: user.email, role } },
      };
    });
  }
}
