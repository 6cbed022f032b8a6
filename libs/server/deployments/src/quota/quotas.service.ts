import type { Caller } from '@berthage/access';
import type { Quota, Resources } from '@berthage/contracts';
import { Database, type Queries } from '@berthage/platform';
import { findProject, type ProjectRecord, Projects, saveQuotaOverride } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { targetOf } from '../project-state';
import { loadProjectState } from '../project-state.store';
import { environmentNeed, placesOf, projectNeed, reservedBy, sum } from './need';

@Injectable()
export class Quotas {
  constructor(
    private readonly database: Database,
    private readonly projects: Projects,
  ) {}

  async get(caller: Caller, projectId: string): Promise<Quota> {
    return quotaOf(this.database.queries, await this.projects.open(caller, projectId));
  }

  /** Lowering a quota below what is in use is allowed, and stops no worker. */
  override(caller: Caller, projectId: string, limit: Resources | null): Promise<Quota> {
    return this.projects.change(caller, projectId, async (tx, before) => {
      await saveQuotaOverride(tx, projectId, limit);
      const after = (await findProject(tx, projectId)) ?? before;
      return {
        result: await quotaOf(tx, after),
        audit: { target: projectId, before: before.quota, after: after.quota },
      };
    });
  }
}

async function quotaOf(db: Queries, project: ProjectRecord): Promise<Quota> {
  const state = await loadProjectState(db, project);
  return {
    limit: state.quota,
    source: project.quotaIsOverridden ? 'override' : 'plan',
    used: projectNeed(state),
    environments: state.environments.map((environment) => {
      const reserved = reservedBy(environment);
      const size = targetOf(environment)?.size ?? null;
      return {
        name: environment.name,
        countedWorkers: size ? placesOf(environment) : 0,
        size,
        used: sum([environmentNeed(environment), reserved]),
        reserved,
      };
    }),
  };
}
