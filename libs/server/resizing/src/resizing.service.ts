import type { Caller } from '@berthage/access';
import { findSize } from '@berthage/catalogue';
import type { DrainGraces, Environment, SizeChangeReport, SizeSettings } from '@berthage/contracts';
import {
  type ChangeRequest,
  Changes,
  chooseSize,
  environmentIn,
  Environments,
  loadProjectState,
  requireEnvironmentAsExpected,
  requireManaged,
  saveEscalationSize,
  targetOf,
  toEnvironment,
} from '@berthage/deployments';
import { Jobs } from '@berthage/platform';
import { Projects } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { withRisks } from './risks';

export interface SizeChange {
  environment: string | null;
  size: string | null;
  graces: Partial<DrainGraces>;
}

@Injectable()
export class Resizing {
  constructor(
    private readonly projects: Projects,
    private readonly environments: Environments,
    private readonly changes: Changes,
    private readonly jobs: Jobs,
  ) {}

  async settings(caller: Caller, projectId: string): Promise<SizeSettings> {
    const state = await this.environments.stateOf(caller, projectId);
    return {
      default: findSize(state.catalogue, state.defaultSizeName) ?? null,
      environments: state.environments.map((environment) => {
        const { name, hosting, size, sizeSource } = toEnvironment(state, environment);
        return { name, hosting, size, source: sizeSource, deployedSize: targetOf(environment)?.size ?? null };
      }),
    };
  }

  setSize(request: ChangeRequest, change: SizeChange): Promise<{ report: SizeChangeReport; etag: string }> {
    return this.changes.apply(request, { kind: 'set_size', ...change }, async (outcome, tx) => ({
      report: await withRisks(tx, outcome),
      etag: outcome.etag,
    }));
  }

  setEscalation(caller: Caller, projectId: string, name: string, maxSize: string | null): Promise<Environment> {
    return this.projects.change(caller, projectId, async (tx, project) => {
      const state = await loadProjectState(tx, project);
      const environment = environmentIn(state, name);
      requireEnvironmentAsExpected(caller, state, name);
      requireManaged(environment, 'SIZE_NOT_APPLICABLE');
      if (maxSize !== null) chooseSize(state.catalogue, maxSize, environment.escalationSize);
      await saveEscalationSize(tx, environment.id, maxSize);
      this.jobs.enqueueAfterCommit(tx, 'reconcile-environment', environment.id);
      return {
        result: toEnvironment(state, { ...environment, escalationSize: maxSize }),
        audit: { target: name, before: { maxSize: environment.escalationSize }, after: { maxSize } },
      };
    });
  }
}
