import type { Call } from '@berthage/access';
import type { CatalogueSize, Page, Plan } from '@berthage/contracts';
import { Checked, pageByName, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { CatalogueService } from './catalogue.service';

@Controller()
export class CatalogueController {
  constructor(private readonly catalogue: CatalogueService) {}

  @Route('listSizes')
  async listSizes(@Checked() { query }: Call<'listSizes'>): Promise<Page<CatalogueSize>> {
    return pageByName(await this.catalogue.sizes(), query);
  }

  @Route('createSize')
  createSize(@Checked() { caller, body }: Call<'createSize'>): Promise<CatalogueSize> {
    return this.catalogue.addSize(caller, body);
  }

  @Route('updateSize')
  updateSize(@Checked() { caller, params, body }: Call<'updateSize'>): Promise<CatalogueSize> {
    return this.catalogue.editSize(caller, params.name, body);
  }

  @Route('listPlans')
  async listPlans(@Checked() { query }: Call<'listPlans'>): Promise<Page<Plan>> {
    return pageByName(await this.catalogue.plans(), query);
  }

  @Route('putPlan')
  putPlan(@Checked() { caller, params, body }: Call<'putPlan'>): Promise<Plan> {
    return this.catalogue.putPlan(caller, { name: params.name, ...body });
  }
}
