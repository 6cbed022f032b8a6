import type { Call } from '@berthage/access';
import type { CatalogueSize, Page, Plan } from '@berthage/contracts';
import { Checked, pageOfList, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { CatalogueService } from './catalogue.service';

@Controller()
export class CatalogueController {
  constructor(private readonly catalogue: CatalogueService) {}

  @Route('listSizes')
  async listSizes(@Checked() { query }: Call<'listSizes'>): Promise<Page<CatalogueSize>> {
    const smallestFirst = ({ memoryMib, cpuMillis, name }: CatalogueSize): string =>
      [memoryMib, cpuMillis].map((figure) => String(figure).padStart(8, '0')).join('') + name;
    return pageOfList(await this.catalogue.sizes(), query, smallestFirst, (size) => size);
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
    return pageOfList(
      await this.catalogue.plans(),
      query,
      ({ name }) => name,
      (plan) => plan,
    );
  }

  @Route('putPlan')
  putPlan(@Checked() { caller, params, body }: Call<'putPlan'>): Promise<Plan> {
    return this.catalogue.putPlan(caller, { name: params.name, ...body });
  }
}
