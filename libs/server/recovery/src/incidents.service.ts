import { Access, type Caller } from '@berthage/access';
import type { Incident, IncidentRetry, IncidentSummary, Page, QueryOf, RetryOptions } from '@berthage/contracts';
import { loadProjectState } from '@berthage/deployments';
import { Database, newestFirst, type Prisma, Problem, toPage } from '@berthage/platform';
import { environmentsReadableBy, Projects } from '@berthage/projects';
import { Results, Retries } from '@berthage/runs';
import { Injectable } from '@nestjs/common';
import {
  type IncidentRow,
  loadIncident,
  openAmong,
  openSince,
  runsFailedBy,
  SUMMARY_PARTS,
  toIncidentSummary,
} from './incidents.store';

/** How many of the newest incidents a filter by status looks into. */
const MAX_RECENT = 5000;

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
    const db = this.database.queries;
    const ofStatus = query.status === undefined ? [] : [await this.withStatus(environment, query.status)];
    const where = { environment, createdAt: { gte: query.from, lt: query.to }, AND: ofStatus };
    const rows = await db.incident.findMany({ ...newestFirst(query, where), include: SUMMARY_PARTS });
    const open = await openAmong(
      db,
      rows.map(({ id }) => id),
    );
    return toPage(
      rows,
      query,
      ({ id }) => id,
      (row) => ({ ...toIncidentSummary(row), status: open.has(row.id) ? 'open' : 'closed' }),
    );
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

  private async withStatus(
    environment: Prisma.EnvironmentWhereInput,
    status: Incident['status'],
  ): Promise<Prisma.IncidentWhereInput> {
    const db = this.database.queries;
    const recent = await db.incident.findMany({
      where: { environment, createdAt: { gt: openSince() } },
      select: { id: true },
      orderBy: { id: 'desc' },
      take: MAX_RECENT,
    });
    const open = [
      ...(await openAmong(
        db,
        recent.map(({ id }) => id),
      )),
    ];
    return { id: status === 'open' ? { in: open } : { notIn: open } };
  }

  private async open(caller: Caller, id: string): Promise<IncidentRow> {
    const row = await this.database.queries.incident.findUnique({ where: { id }, include: SUMMARY_PARTS });
    return this.projects.openOwnerOf(caller, `The incident ${id}`, row);
  }
}
