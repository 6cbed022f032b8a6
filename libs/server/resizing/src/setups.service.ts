import type { AdviceQuery, Setup, SetupReport } from '@berthage/contracts';
import { type ChangeRequest, Changes, environmentIn, loadProjectState, type ProjectState } from '@berthage/deployments';
import { Adviser } from '@berthage/insights';
import { Problem, type Queries } from '@berthage/platform';
import { Projects } from '@berthage/projects';
import { planSetup, presentSetup, setupChange } from '@berthage/recovery';
import { Injectable } from '@nestjs/common';
import { withRisks } from './risks';

export interface SetupOutcome {
  report: SetupReport;
  etag: string;
  state: ProjectState;
}

/** Changes an environment's size, replicas, concurrency and ceiling in one step. */
@Injectable()
export class Setups {
  constructor(
    private readonly projects: Projects,
    private readonly changes: Changes,
    private readonly adviser: Adviser,
  ) {}

  applyAdvice(request: ChangeRequest, name: string, query: AdviceQuery): Promise<Omit<SetupOutcome, 'state'>> {
    return this.projects.change(request.caller, request.projectId, async (tx, project) => {
      const state = await loadProjectState(tx, project);
      const { advised, headline } = await this.adviser.adviceFor(tx, state, name, query);
      if (advised === null) throw new Problem('INVALID_STATE', `There is no advice to apply. ${headline}`);
      const { report, etag } = await this.applyLocked(tx, request, state, name, advised);
      return { result: { report, etag }, audit: request.dryRun ? undefined : { target: name, ...audited(report) } };
    });
  }

  /** The caller holds the project's lock, and writes the audit entry. */
  async applyLocked(
    tx: Queries,
    request: ChangeRequest,
    state: ProjectState,
    name: string,
    to: Setup,
  ): Promise<SetupOutcome> {
    const from = presentSetup(state, environmentIn(state, name));
    const outcome = await this.changes.applyLocked(tx, request, state, setupChange(name, from, to));
    const report = await withRisks(tx, outcome, planSetup(state, name, from, to).reachMib);
    return { ...outcome, report: { ...report, from, to } };
  }
}

export function audited({ from, to }: SetupReport): { before: object; after: object } {
  const fields = ({ size, escalation, ...scale }: Setup): object => ({
    size: size.name,
    maxSize: escalation?.maxSize ?? null,
    ...scale,
  });
  return { before: fields(from), after: fields(to) };
}
