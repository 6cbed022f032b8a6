import { Access, type Caller } from '@berthage/access';
import type { BodyOf, Environment, NewEnvironment, Page, QueryOf } from '@berthage/contracts';
import { Database, Problem, Settings } from '@berthage/platform';
import { insertEnvironment, listEnvironments, Projects, scopeOf } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { type ChangeRequest, Changes } from './changes.service';
import type { Change } from './planning/transition';
import { environmentIn, type ProjectState } from './project-state';
import { loadProjectState } from './project-state.store';
import { ProjectStates } from './project-states.service';
import { toEnvironment } from './to-environment';

@Injectable()
export class Environments {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
    private readonly projects: Projects,
    private readonly states: ProjectStates,
    private readonly changes: Changes,
    private readonly settings: Settings,
  ) {}

  async stateOf(caller: Caller, projectId: string): Promise<ProjectState> {
    const state = await this.states.find(projectId);
    if (state === undefined) throw Problem.notFound(`The project ${projectId}`);
    await this.access.require(caller, scopeOf(state));
    return state;
  }

  async listAll(caller: Caller, query: QueryOf<'listAllEnvironments'>): Promise<Page<Environment>> {
    const page = await listEnvironments(this.database.queries, await this.access.refreshed(caller), query);
    const found = new Map<string, Environment>();
    const states = await Promise.all(page.items.map(({ projectId }) => this.states.find(projectId)));
    for (const state of new Set(states.filter((state) => state !== undefined)))
      for (const environment of state.environments) found.set(environment.id, toEnvironment(state, environment));
    return { ...page, items: page.items.flatMap(({ id }) => found.get(id) ?? []) };
  }

  async create(caller: Caller, projectId: string, fields: NewEnvironment): Promise<Environment> {
    const scope = scopeOf(await this.projects.open(caller, projectId));
    if (fields.legacyResources) {
      await this.access.require(caller, scope, 'operate');
      if (fields.hosting !== 'managed')
        throw new Problem('SIZE_NOT_APPLICABLE', 'Only a managed environment has resources.');
    }
    if (fields.spareWorker && fields.hosting !== 'managed')
      throw Problem.invalid({ field: 'spareWorker', message: 'only a managed environment can keep a spare worker' });
    const { minReplicas = 1, maxReplicas = Math.max(1, minReplicas) } = fields;
    if (minReplicas > maxReplicas)
      throw Problem.invalid({
        field: 'minReplicas',
        message: `${minReplicas} is above maxReplicas, which is ${maxReplicas}`,
      });
    this.changes.checkLimits({ ...fields, maxReplicas });

    return this.projects.change(caller, projectId, async (tx, project) => {
      const { environments, name } = await loadProjectState(tx, project);
      if (environments.some((other) => other.name === fields.name))
        throw new Problem('ALREADY_EXISTS', `${name} already has an environment ${fields.name}.`);
      if (environments.length >= this.settings.maxEnvironments) {
        throw new Problem(
          'LIMIT_REACHED',
          `${name} is at the limit of ${this.settings.maxEnvironments} environments per project.`,
        );
      }
      await insertEnvironment(tx, projectId, { ...fields, maxReplicas });
      const state = await loadProjectState(tx, project);
      return {
        result: toEnvironment(state, environmentIn(state, fields.name)),
        audit: { target: fields.name, after: fields },
      };
    });
  }

  /** The scale and the ceiling for escalation change together, or not at all. A dry run answers with what would be. */
  edit(
    request: ChangeRequest,
    environment: string,
    { escalation, ...settings }: BodyOf<'updateEnvironment'>,
  ): Promise<{ environment: Environment; etag: string }> {
    const { caller } = request;
    return this.changes.apply(
      request,
      async (tx, _, project) => {
        if (escalation === undefined) return { kind: 'configure', environment, settings };
        await this.access.confirm(tx, caller, scopeOf(project), 'resize');
        return { kind: 'configure', environment, settings, escalationSize: escalation?.maxSize ?? null };
      },
      ({ state, planned, etag }) => {
        const shown = request.dryRun ? planned : state;
        return { environment: toEnvironment(shown, environmentIn(shown, environment)), etag };
      },
    );
  }

  change(caller: Caller, projectId: string, change: Change & { environment: string }): Promise<Environment> {
    return this.changes.apply({ caller, projectId }, change, ({ state }) =>
      toEnvironment(state, environmentIn(state, change.environment)),
    );
  }
}
