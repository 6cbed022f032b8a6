import { Access, type Caller } from '@berthage/access';
import type { Incident, IncidentRetry, IncidentSummary, Page, QueryOf, RetryOptions } from '@berthage/contracts';
import { loadProjectState } from '@berthage/deployments';
import { Database, Problem } from '@berthage/platform';
import { Projects } from '@berthage/projects';
import { Results, Retries } from '@berthage/runs';
import { Injectable } from '@nestjs/common';
import { findIncident, type IncidentRow, listIncidents, loadIncident, runsFailedBy } from './incidents.store';

@Injectable()
export class Incidents {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
    private readonly projects: Projects,
    private readonly retries: Retries,
    private readonly results: Results,
  ) {}

  async list(caller: Caller, query: QueryOf<'listIncidents'>): Promise<Page<IncidentSummary>> {
    return listIncidents(this.database.queries, await this.access.refreshed(caller), query);
  }

  async get(caller: Caller, id: string): Promise<Incident> {
    return loadIncident(this.database.queries, await this.open(caller, id));
  }

  async retry(caller: Caller, id: string, options: RetryOptions): Promise<IncidentRetry> {
    return this.projects.change(caller, await this.open(caller, id), async (tx, project) => {
      const state = await loadProjectState(tx, project);
      const started: string[] = [];
      const skipped: IncidentRetry['skipped'] = [];
      for (const runId of await runsFailedBy(tx, id)) {
        try {
          started.push(await this.retries.startRetry(tx, state, caller, runId, options));
        } catch (error) {
          if (!(error instanceof Problem)) throw error;
          skipped.push({ runId, reason: error.message });
        }
      }
      return {
        result: { runs: await this.results.summaries(tx, started), skipped },
        audit: { target: id, after: { runs: started, ...options } },
      };
    });
  }

  private async open(caller: Caller, id: string): Promise<IncidentRow> {
    const row = await findIncident(this.database.queries, id);
    return this.projects.openOwnerOf(caller, `The incident ${id}`, row);
  }
}
