import type { Call } from '@berthage/access';
import type { Environment, FixReport, SetupReport, SizeChangeReport, SizeSettings } from '@berthage/contracts';
import { changeRequestOf } from '@berthage/deployments';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { IncidentFixes } from './incident-fixes.service';
import { Resizing } from './resizing.service';
import { Setups } from './setups.service';

@Controller()
export class ResizingController {
  constructor(
    private readonly resizing: Resizing,
    private readonly setups: Setups,
    private readonly fixes: IncidentFixes,
  ) {}

  @Route('getSizeSettings')
  settings(@Checked() { caller, params }: Call<'getSizeSettings'>): Promise<SizeSettings> {
    return this.resizing.settings(caller, params.projectId);
  }

  @Route('setProjectSize')
  setProjectSize(@Checked() call: Call<'setProjectSize'>): Promise<SizeChangeReport> {
    return this.setSize(call, null, call.body.size);
  }

  @Route('clearProjectSize')
  clearProjectSize(@Checked() call: Call<'clearProjectSize'>): Promise<SizeChangeReport> {
    return this.setSize(call, null, null);
  }

  @Route('setEnvironmentSize')
  setEnvironmentSize(@Checked() call: Call<'setEnvironmentSize'>): Promise<SizeChangeReport> {
    return this.setSize(call, call.params.environment, call.body.size);
  }

  @Route('clearEnvironmentSize')
  clearEnvironmentSize(@Checked() call: Call<'clearEnvironmentSize'>): Promise<SizeChangeReport> {
    return this.setSize(call, call.params.environment, null);
  }

  @Route('setEscalation')
  setEscalation(@Checked() { caller, params, body }: Call<'setEscalation'>): Promise<Environment> {
    return this.resizing.setEscalation(caller, params.projectId, params.environment, body.maxSize);
  }

  @Route('clearEscalation')
  clearEscalation(@Checked() { caller, params }: Call<'clearEscalation'>): Promise<Environment> {
    return this.resizing.setEscalation(caller, params.projectId, params.environment, null);
  }

  @Route('applyAdvice')
  async applyAdvice(@Checked() call: Call<'applyAdvice'>): Promise<SetupReport> {
    const { dryRun, ...query } = call.query;
    const { report, etag } = await this.setups.applyAdvice(changeRequestOf(call), call.params.environment, query);
    if (dryRun) call.reply.header('etag', etag);
    return report;
  }

  @Route('fixIncident')
  async fixIncident(@Checked() call: Call<'fixIncident'>): Promise<FixReport> {
    const request = { caller: call.caller, dryRun: call.query.dryRun, ifMatch: call.request.headers['if-match'] };
    const { report, etag } = await this.fixes.fix(request, call.params.incidentId, call.body);
    if (request.dryRun && etag !== undefined) call.reply.header('etag', etag);
    return report;
  }

  private async setSize(
    call: Omit<Call<'clearProjectSize'>, 'body'>,
    environment: string | null,
    size: string | null,
  ): Promise<SizeChangeReport> {
    const { dryRun, ...graces } = call.query;
    const { report, etag } = await this.resizing.setSize(changeRequestOf(call), { environment, size, graces });
    if (dryRun) call.reply.header('etag', etag);
    return report;
  }
}
