import type { Org, Page } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import type { Call } from '../caller';
import { Orgs } from './orgs.service';
import { toOrg } from './orgs.store';

@Controller()
export class OrgsController {
  constructor(private readonly orgs: Orgs) {}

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
    return this.orgs.update(caller, params.org, body);
  }
}
