import { Access, type Caller } from '@berthage/access';
import type { Advice, AdviceQuery, Page, ParamsOf, QueryOf } from '@berthage/contracts';
import { environmentIn, loadProjectState, type ProjectState, requireManaged } from '@berthage/deployments';
import { Database, type Queries, Settings } from '@berthage/platform';
import { findExistingProjectIds, Projects } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { readTallies } from '../usage/tallies.store';
import { hoursOf } from '../usage/window';
import { findWorkerFacts, listDeployedEnvironments } from './advice.store';
import { advise } from './advise';

@Injectable()
export class Adviser {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
    private readonly projects: Projects,
    private readonly settings: Settings,
  ) {}

  async get(caller: Caller, { projectId, environment }: ParamsOf<'getAdvice'>, query: AdviceQuery): Promise<Advice> {
    const state = await loadProjectState(this.database.queries, await this.projects.open(caller, projectId));
    return this.adviceFor(this.database.queries, state, environment, query);
  }

  async list(caller: Caller, query: QueryOf<'listAdvice'>): Promise<Page<Advice>> {
    const db = this.database.queries;
    const principal = await this.access.refreshed(caller);
    const { items: environments, nextCursor } = await listDeployedEnvironments(db, principal, query);

    const states = new Map<string, ProjectState>();
    const projectIds = environments.map(({ projectId }) => projectId);
    for (const id of await findExistingProjectIds(db, projectIds)) states.set(id, await loadProjectState(db, { id }));
    const items: Advice[] = [];
    for (const { id, projectId, name } of environments) {
      const state = states.get(projectId);
      if (state?.environments.some((environment) => environment.id === id))
        items.push(await this.adviceFor(db, state, name, query));
    }
    return { items, nextCursor };
  }

  async adviceFor(
    db: Queries,
    state: ProjectState,
    name: string,
    { headroom, ...window }: AdviceQuery,
  ): Promise<Advice> {
    const environment = environmentIn(state, name);
    requireManaged(environment, 'SIZE_NOT_APPLICABLE');
    const span = hoursOf(window);
    const selection = { environmentIds: [environment.id] };
    const tallies = await readTallies(db, selection, span, 'workflow');
    const facts = await findWorkerFacts(db, environment, span);
    return advise(state, environment, tallies, facts, { span, now: Date.now(), headroom, limits: this.settings });
  }
}
