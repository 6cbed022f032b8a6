import type { Call } from '@berthage/access';
import type { WorkflowNeeds } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { Needs } from './needs.service';

@Controller()
export class NeedsController {
  constructor(private readonly needs: Needs) {}

  @Route('listMemoryNeeds')
  list(@Checked() { caller, params }: Call<'listMemoryNeeds'>): Promise<WorkflowNeeds> {
    return this.needs.list(caller, params);
  }

  @Route('resetMemoryNeeds')
  reset(@Checked() { caller, params, query }: Call<'resetMemoryNeeds'>): Promise<WorkflowNeeds> {
    return this.needs.reset(caller, params, query.workflow);
  }
}
