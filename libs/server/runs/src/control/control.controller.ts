import type { Call } from '@berthage/access';
import type { ResponseOf, Run, Signal } from '@berthage/contracts';
import { Checked, Route, Settings } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { payloadField } from '../payload';
import { Signals } from '../waits/signals.service';
import { Deletions } from './deletions.service';
import { Retries } from './retries.service';
import { RunControl } from './run-control.service';

@Controller()
export class ControlController {
  constructor(
    private readonly control: RunControl,
    private readonly retries: Retries,
    private readonly signals: Signals,
    private readonly deletions: Deletions,
    private readonly settings: Settings,
  ) {}

  @Route('cancelRun')
  cancel(@Checked() { caller, params }: Call<'cancelRun'>): Promise<Run> {
    return this.control.cancel(caller, params.runId);
  }

  @Route('retryRun')
  retry(@Checked() { caller, params, body }: Call<'retryRun'>): Promise<Run> {
    return this.retries.retry(caller, params.runId, body);
  }

  @Route('signalRun')
  signal(@Checked() { caller, params, body, bodyText }: Call<'signalRun'>): Promise<Signal> {
    return this.signals.send(caller, params.runId, body, payloadField(bodyText, 'value', this.settings));
  }

  @Route('resolveStep')
  resolve(@Checked() { caller, params, body, bodyText }: Call<'resolveStep'>): Promise<Run> {
    return this.control.resolve(caller, params, body.outcome, payloadField(bodyText, 'result', this.settings));
  }

  @Route('retireDeployment')
  retire(@Checked() { caller, params }: Call<'retireDeployment'>): Promise<ResponseOf<'retireDeployment'>> {
    return this.control.retire(caller, params.deploymentId);
  }

  @Route('deleteEnvironment')
  deleteEnvironment(@Checked() { caller, params, query }: Call<'deleteEnvironment'>): Promise<void> {
    return this.deletions.deleteEnvironment(caller, params.projectId, params.environment, query.force);
  }

  @Route('deleteOrg')
  deleteOrg(@Checked() { caller, params, query }: Call<'deleteOrg'>): Promise<void> {
    return this.deletions.deleteOrg(caller, params.org, query.force);
  }

  @Route('deleteProject')
  deleteProject(@Checked() { caller, params, query }: Call<'deleteProject'>): Promise<void> {
    return this.deletions.deleteProject(caller, params.projectId, query.force);
  }
}
