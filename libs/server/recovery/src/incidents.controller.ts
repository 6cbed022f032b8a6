import type { Call } from '@berthage/access';
import type { Incident, IncidentRetry, IncidentSummary, Page } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { Incidents } from './incidents.service';

@Controller()
export class IncidentsController {
  constructor(private readonly incidents: Incidents) {}

  @Route('listIncidents')
  list(@Checked() { caller, query }: Call<'listIncidents'>): Promise<Page<IncidentSummary>> {
    return this.incidents.list(caller, query);
  }

  @Route('getIncident')
  get(@Checked() { caller, params }: Call<'getIncident'>): Promise<Incident> {
    return this.incidents.get(caller, params.incidentId);
  }

  @Route('retryIncident')
  retry(@Checked() { caller, params, body }: Call<'retryIncident'>): Promise<IncidentRetry> {
    return this.incidents.retry(caller, params.incidentId, body);
  }

  @Route('closeIncident')
  close(@Checked() { caller, params }: Call<'closeIncident'>): Promise<Incident> {
    return this.incidents.close(caller, params.incidentId);
  }
}
