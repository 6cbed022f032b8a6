import type { Call } from '@berthage/access';
import type { Deployment, LogPage, Page, Worker } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { Workers } from './workers.service';

@Controller()
export class WorkersController {
  constructor(private readonly workers: Workers) {}

  @Route('listWorkers')
  list(@Checked() { caller, params, query }: Call<'listWorkers'>): Promise<Page<Worker>> {
    return this.workers.list(caller, params, query);
  }

  @Route('listEnvironmentLogs')
  environmentLogs(@Checked() { caller, params, query }: Call<'listEnvironmentLogs'>): Promise<LogPage> {
    return this.workers.environmentLogs(caller, params, query);
  }

  @Route('listDeployments')
  deployments(@Checked() { caller, params, query }: Call<'listDeployments'>): Promise<Page<Deployment>> {
    return this.workers.deployments(caller, params.projectId, query);
  }

  @Route('getDeployment')
  deployment(@Checked() { caller, params }: Call<'getDeployment'>): Promise<Deployment> {
    return this.workers.deployment(caller, params.deploymentId);
  }

  @Route('listDeploymentLogs')
  deploymentLogs(@Checked() { caller, params, query }: Call<'listDeploymentLogs'>): Promise<LogPage> {
    return this.workers.deploymentLogs(caller, params.deploymentId, query);
  }
}
