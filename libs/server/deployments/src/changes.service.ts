import { actorIdOf, type Caller } from '@berthage/access';
import type { ChangeReport, EnvironmentChange, EnvironmentSettings } from '@berthage/contracts';
import { Jobs, Problem, type Queries, Settings } from '@berthage/platform';
import { type ProjectRecord, Projects } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { type Plan, planChange } from './planning/plan-change';
import type { Change } from './planning/transition';
import { environmentIn, type ProjectState } from './project-state';
import { loadProjectState, saveProjectState } from './project-state.store';
import { requireEnvironmentAsExpected } from './to-environment';

export interface ChangeRequest {
  caller: Caller;
  projectId: string;
  dryRun?: boolean;
  ifMatch?: string | undefined;
}

export interface Outcome {
  report: ChangeReport;
  etag: string;
  /** The project after the change, with real ids; as it stands, after a dry run. */
  state: ProjectState;
  /** The project as the plan has it, also after a dry run. What is new in it has no ids. */
  planned: ProjectState;
}

/** The one path for changing what a project runs: lock it, load it, plan, write. A preview stops before the write. */
@Injectable()
export class Changes {
  constructor(
    private readonly projects: Projects,
    private readonly jobs: Jobs,
    private readonly settings: Settings,
  ) {}

  apply<Result>(
    request: ChangeRequest,
    wanted: Change | ((tx: Queries, state: ProjectState, project: ProjectRecord) => Promise<Change>),
    present: (outcome: Outcome, tx: Queries) => Result | Promise<Result>,
  ): Promise<Result> {
    return this.projects.change(request.caller, request.projectId, async (tx, project) => {
      const before = await loadProjectState(tx, project);
      const change = typeof wanted === 'function' ? await wanted(tx, before, project) : wanted;
      if (change.environment !== null) requireEnvironmentAsExpected(request.caller, before, change.environment);
      const outcome = await this.applyLocked(tx, request, before, change);
      const result = await present(outcome, tx);
      if (request.dryRun) return { result, audit: undefined };
      const target = change.environment ?? project.id;
      return { result, audit: { target, before: audited(before, change), after: audited(outcome.state, change) } };
    });
  }

  /** The same for a caller that holds the project's lock, and writes the audit entry. */
  async applyLocked(
    tx: Queries,
    { caller, dryRun = false, ifMatch }: ChangeRequest,
    before: ProjectState,
    change: Change,
  ): Promise<Outcome> {
    if ('settings' in change) this.checkLimits(change.settings);
    const { next, changes, quota, etag } = planChange(before, change, ifMatch);
    if (dryRun) return { report: { dryRun, changes, quota }, etag, state: before, planned: next };
    const made = await this.save(tx, caller, before, { next, changes });
    return { report: { dryRun, changes: made, quota }, etag, state: await loadProjectState(tx, before), planned: next };
  }

  /** For a change that is part of another, which holds the project's lock and writes the audit entry. */
  async write(tx: Queries, caller: Caller, project: ProjectRecord, change: Change): Promise<EnvironmentChange[]> {
    const before = await loadProjectState(tx, project);
    return this.save(tx, caller, before, planChange(before, change));
  }

  checkLimits({ maxReplicas = 0, concurrency = 0 }: Partial<EnvironmentSettings>): void {
    const limits = this.settings;
    if (maxReplicas > limits.maxReplicas) {
      throw Problem.invalid({
        field: 'maxReplicas',
        message: `is above the limit of ${limits.maxReplicas} workers per environment`,
      });
    }
    if (concurrency > limits.maxConcurrency) {
      throw Problem.invalid({
        field: 'concurrency',
        message: `is above the limit of ${limits.maxConcurrency} runs per worker`,
      });
    }
  }

  private async save(
    tx: Queries,
    { principal }: Caller,
    before: ProjectState,
    { next, changes }: Pick<Plan, 'next' | 'changes'>,
  ): Promise<EnvironmentChange[]> {
    const { environmentIds, deploymentIds } = await saveProjectState(tx, before, next, actorIdOf(principal));
    for (const id of environmentIds) this.jobs.enqueueAfterCommit(tx, 'reconcile-environment', id);
    return changes.map((one) => ({ ...one, deploymentId: deploymentIds.get(one.environment) ?? null }));
  }
}

function audited(state: ProjectState, change: Change): object {
  if (change.environment === null) return { size: state.defaultSizeName };
  const { ownSize, settings, escalationSize, rollingOut, active } = environmentIn(state, change.environment);
  const ceiling = 'escalationSize' in change && { maxSize: escalationSize };
  return { size: ownSize.name, ...settings, ...ceiling, deploymentId: (rollingOut ?? active)?.id ?? null };
}
