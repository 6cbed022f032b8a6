import { Access, type Caller } from '@berthage/access';
import type { Incident, IncidentRetry, IncidentSummary, Page, QueryOf, RetryOptions } from '@berthage/contracts';
import { loadProjectState } from '@berthage/deployments';
import { Database, Problem, type Queries } from '@berthage/platform';
import { Projects } from '@berthage/projects';
import { Results, Retries } from '@berthage/runs';
import { Injectable } from '@nestjs/common';
import { progressOf } from './fix/fix-progress';
import { findFix } from './fix/fixes.store';
import {
  closeIncident,
  findIncident,
  type IncidentRow,
  listIncidents,
  loadIncident,
  runsFailedBy,
} from './incidents.store';
import { remedyOfIncident } from './remedy/incident-remedy';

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
    return withFix(this.database.queries, await this.open(caller, id));
  }

  async close(caller: Caller, id: string): Promise<Incident> {
    const row = await this.open(caller, id);
    return this.projects.change(caller, row, async (tx) => {
      await closeIncident(tx, id);
      return { result: await withFix(tx, row), audit: { target: id } };
    });
  }

  async retry(caller: Caller, id: string, options: RetryOptions): Promise<IncidentRetry> {
    return this.projects.change(caller, await this.open(caller, id), async (tx, project) => {
      const state = await loadProjectState(tx, project);
      const started: string[] = [];
      const skipped: IncidentRetry['skipped'] = [];
      for (const { id: runId } of await runsFailedBy(tx, id)) {
        try {
          started.push(await this.retries.startRetry(tx, state, caller.principal.credentialId, runId, options));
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

  async open(caller: Caller, id: string): Promise<IncidentRow> {
    const row = await findIncident(this.database.queries, id);
    return this.projects.openOwnerOf(caller, `The incident ${id}`, row);
  }
}

/**
 * An incident with its fix. The remedy is chosen afresh at each read, since later runs show how rare the heavy ones
 * are, and the quota may have changed.
 */
async function withFix(db: Queries, row: IncidentRow): Promise<Incident> {
  // The fix is read first, so that one which has completed is never shown on an incident that is still open.
  const fix = await findFix(db, row.id);
  const progress = fix && progressOf(fix, await runsFailedBy(db, row.id));
  const incident = await loadIncident(db, row);
  const remedy = await remedyOfIncident(db, await loadProjectState(db, { id: row.projectId }), row);
  return {
    ...incident,
    fixes: remedy?.fixes.length ? remedy.fixes : incident.fixes,
    remedy: remedy?.summary ?? null,
    fix: progress,
  };
}
