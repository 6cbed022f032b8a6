import type { Invitation, Member, Page, ResponseOf } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import type { Call, PersonalCall, PublicCall } from '../caller';
import { Invitations } from './invitations.service';
import { Members } from './members.service';

@Controller()
export class MembersController {
  constructor(
    private readonly members: Members,
    private readonly invitations: Invitations,
  ) {}

  @Route('listMembers')
  list(@Checked() { caller, params, query }: Call<'listMembers'>): Promise<Page<Member>> {
    return this.members.list(caller, params.org, query);
  }

  @Route('setMemberRole')
  setRole(@Checked() { caller, params, body }: PersonalCall<'setMemberRole'>): Promise<Member> {
    return this.members.setRole(caller, params.org, params.userId, body.role);
  }

  @Route('leaveOrg')
  leave(@Checked() { caller, params }: PersonalCall<'leaveOrg'>): Promise<void> {
    return this.members.leave(caller, params.org);
  }

  @Route('listInvitations')
  listInvitations(@Checked() { caller, params, query }: Call<'listInvitations'>): Promise<Page<Invitation>> {
    return this.invitations.list(caller, params.org, query);
  }

  @Route('revokeInvitation')
  withdraw(@Checked() { caller, params }: Call<'revokeInvitation'>): Promise<void> {
    return this.invitations.revoke(caller, params.org, params.invitationId);
  }

  @Route('readInvitation')
  read(@Checked() { body }: PublicCall<'readInvitation'>): Promise<ResponseOf<'readInvitation'>> {
    return this.invitations.read(body.token);
  }

  @Route('acceptInvitation')
  accept(@Checked() { caller, body }: PersonalCall<'acceptInvitation'>): Promise<Invitation> {
    return this.invitations.accept(caller, body.token);
  }
}
