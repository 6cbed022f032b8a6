import type { Call, PersonalCall } from '@berthage/access';
import type { IssuedServiceToken, Page, ProjectMember, ResponseOf, ServiceToken, Trust } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { ProjectMembers } from './project-members.service';
import { ServiceTokens } from './service-tokens.service';

@Controller()
export class ProjectAccessController {
  constructor(
    private readonly members: ProjectMembers,
    private readonly tokens: ServiceTokens,
  ) {}

  @Route('listProjectMembers')
  listMembers(@Checked() { caller, params, query }: Call<'listProjectMembers'>): Promise<Page<ProjectMember>> {
    return this.members.list(caller, params.projectId, query);
  }

  @Route('createInvitation')
  invite(
    @Checked() { caller, params, body }: PersonalCall<'createInvitation'>,
  ): Promise<ResponseOf<'createInvitation'>> {
    return this.members.invite(caller, params.org, body);
  }

  @Route('setProjectRole')
  setRole(@Checked() { caller, params, body }: Call<'setProjectRole'>): Promise<ProjectMember> {
    return this.members.setRole(caller, params.projectId, params.userId, body.role);
  }

  @Route('listServiceTokens')
  listTokens(@Checked() { caller, params, query }: Call<'listServiceTokens'>): Promise<Page<ServiceToken>> {
    return this.tokens.list(caller, params.projectId, query);
  }

  @Route('createServiceToken')
  createToken(@Checked() { caller, params, body }: Call<'createServiceToken'>): Promise<IssuedServiceToken> {
    return this.tokens.create(caller, params.projectId, body);
  }

  @Route('revokeServiceToken')
  revokeToken(@Checked() { caller, params }: Call<'revokeServiceToken'>): Promise<void> {
    return this.tokens.revoke(caller, params.projectId, params.tokenId);
  }

  @Route('listTrusts')
  listTrusts(@Checked() { caller, params, query }: Call<'listTrusts'>): Promise<Page<Trust>> {
    return this.tokens.listTrusts(caller, params.projectId, query);
  }

  @Route('createTrust')
  createTrust(@Checked() { caller, params, body }: Call<'createTrust'>): Promise<Trust> {
    return this.tokens.createTrust(caller, params.projectId, body);
  }

  @Route('deleteTrust')
  deleteTrust(@Checked() { caller, params }: Call<'deleteTrust'>): Promise<void> {
    return this.tokens.deleteTrust(caller, params.projectId, params.trustId);
  }
}
