import type { AuditEntry, Me, Org, Page } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { Access } from './access.service';
import type { Call } from './caller';
import { Orgs, toOrg } from './orgs.service';

@Controller()
export class AccessController {
  constructor(
    private readonly access: Access,
    private readonly orgs: Orgs,
  ) {}

  @Route('me')
  async me(@Checked() { caller }: Call<'me'>): Promise<Me> {
    const { user, credentialId, grants } = await this.access.refreshed(caller);
    const roles = grants.map(({ orgSlug, projectId, role }) => ({ org: orgSlug, projectId, role }));
    return { user, credential: { id: credentialId, kind: 'personal_key' }, roles };
  }

  @Route('listOrgs')
  list(@Checked() { caller, query }: Call<'listOrgs'>): Promise<Page<Org>> {
    return this.orgs.list(caller, query);
  }

  @Route('createOrg')
  create(@Checked() { caller, body }: Call<'createOrg'>): Promise<Org> {
    return this.orgs.create(caller, body.slug);
  }

  @Route('getOrg')
  async get(@Checked() { caller, params }: Call<'getOrg'>): Promise<Org> {
    return toOrg((await this.orgs.open(caller, params.org)).org);
  }

  @Route('updateOrg')
  update(@Checked() { caller, params, body }: Call<'updateOrg'>): Promise<Org> {
    return this.orgs.moveToPlan(caller, params.org, body.plan);
  }

  @Route('listAuditEntries')
  auditLog(@Checked() { caller, params, query }: Call<'listAuditEntries'>): Promise<Page<AuditEntry>> {
    return this.orgs.auditLog(caller, params.org, query);
  }
}
