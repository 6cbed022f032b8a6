import type { Call } from '@berthage/access';
import type { BulkAction, BulkPreview } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { BulkActions, type BulkRequest } from './bulk-actions.service';

@Controller()
export class BulkActionsController {
  constructor(private readonly bulkActions: BulkActions) {}

  @Route('retryRuns')
  retry(@Checked() call: Call<'retryRuns'>): Promise<BulkAction | BulkPreview> {
    return this.startOrPreview(call, { action: 'retry', options: call.body });
  }

  @Route('cancelRuns')
  cancel(@Checked() call: Call<'cancelRuns'>): Promise<BulkAction | BulkPreview> {
    return this.startOrPreview(call, { action: 'cancel', options: {} });
  }

  @Route('getBulkAction')
  get(@Checked() { caller, params }: Call<'getBulkAction'>): Promise<BulkAction> {
    return this.bulkActions.get(caller, params);
  }

  @Route('stopBulkAction')
  stop(@Checked() { caller, params }: Call<'stopBulkAction'>): Promise<BulkAction> {
    return this.bulkActions.stop(caller, params);
  }

  private startOrPreview(
    { caller, params, query: { dryRun, ...filter }, reply }: Omit<Call<'cancelRuns'>, 'body'>,
    what: Pick<BulkRequest, 'action' | 'options'>,
  ): Promise<BulkAction | BulkPreview> {
    const request = { ...what, projectId: params.projectId, filter };
    if (!dryRun) return this.bulkActions.start(caller, request);
    reply.status(200);
    return this.bulkActions.preview(caller, request);
  }
}
