import { Access, type Caller } from '@berthage/access';
import type { Incident, IncidentRetry, IncidentSummary, Page, QueryOf, RetryOptions } from '@berthage/contracts';
import { loadProjectState } from '@berthage/deployments';
import { Database, newestFirst, Problem, toPage } from '@berthage/platform';
import { environmentsReadableBy, Projects } from '@berthage/projects';
import { Results, Retries } from '@berthage/runs';
import { Injectable } from '@nestjs/common';
import { type IncidentRow, loadIncident, runsFailedBy, SUMMARY_PARTS, toIncidentSummary } from './incidents.store';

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
    const environment = environmentsReadableBy(await this.access.refreshed(caller), query);
    const where = { environment, createdAt: { gte: query.from, lt: query.to } };
    const rows = await this.database.queries.incident.findMany({
      ...newestFirst(query, where),
      include: SUMMARY_PARTS,
    });
    return toPage(rows, query, ({ id }) => id, toIncidentSummary);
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
    const row = await this.database.queries.incident.findUnique({ where: { id }, include: SUMMARY_PARTS });
    return this.projects.openOwnerOf(caller, `The incident ${id}`, row);
  }
}
