import type { Call } from '@berthage/access';
import type { Quota } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { Quotas } from './quotas.service';

@Controller()
export class QuotasController {
  constructor(private readonly quotas: Quotas) {}

  @Route('getQuota')
  get(@Checked() { caller, params }: Call<'getQuota'>): Promise<Quota> {
    return this.quotas.get(caller, params.projectId);
  }

  @Route('setQuota')
  set(@Checked() { caller, params, body }: Call<'setQuota'>): Promise<Quota> {
    return this.quotas.override(caller, params.projectId, body);
  }

  @Route('clearQuota')
  clear(@Checked() { caller, params }: Call<'clearQuota'>): Promise<Quota> {
    return this.quotas.override(caller, params.projectId, null);
  }
}
