import type { Call } from '@berthage/access';
import type { Environment, Page } from '@berthage/contracts';
import { Checked, pageOfList, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { Environments } from './environments.service';
import { environmentIn } from './project-state';
import { changeRequestOf } from './releases.controller';
import { toEnvironment } from './to-environment';

@Controller()
export class EnvironmentsController {
  constructor(private readonly environments: Environments) {}

  @Route('listAllEnvironments')
  listAll(@Checked() { caller, query }: Call<'listAllEnvironments'>): Promise<Page<Environment>> {
    return this.environments.listAll(caller, query);
  }

  @Route('listEnvironments')
  async list(@Checked() { caller, params, query }: Call<'listEnvironments'>): Promise<Page<Environment>> {
    const state = await this.environments.stateOf(caller, params.projectId);
    return pageOfList(
      state.environments,
      query,
      ({ id }) => id,
      (environment) => toEnvironment(state, environment),
    );
  }

  @Route('getEnvironment')
  async get(@Checked() { caller, params }: Call<'getEnvironment'>): Promise<Environment> {
    const state = await this.environments.stateOf(caller, params.projectId);
    return toEnvironment(state, environmentIn(state, params.environment));
  }

  @Route('createEnvironment')
  create(@Checked() { caller, params, body }: Call<'createEnvironment'>): Promise<Environment> {
    return this.environments.create(caller, params.projectId, body);
  }

  @Route('updateEnvironment')
  async update(@Checked() call: Call<'updateEnvironment'>): Promise<Environment> {
    const { environment, etag } = await this.environments.edit(
      changeRequestOf(call),
      call.params.environment,
      call.body,
    );
    if (call.query.dryRun) call.reply.header('etag', etag);
    return environment;
  }

  @Route('stopEnvironment')
  stop(@Checked() { caller, params }: Call<'stopEnvironment'>): Promise<Environment> {
    return this.environments.change(caller, params.projectId, { kind: 'stop', environment: params.environment });
  }

  @Route('startEnvironment')
  start(@Checked() { caller, params }: Call<'startEnvironment'>): Promise<Environment> {
    return this.environments.change(caller, params.projectId, { kind: 'start', environment: params.environment });
  }
}
