import type { Caller } from '@berthage/access';
import type { BodyOf, ParamsOf, ResponseOf } from '@berthage/contracts';
import { environmentIn, type EnvironmentState, loadProjectState, type ProjectState } from '@berthage/deployments';
import { Database, newId, Problem, type Queries } from '@berthage/platform';
import { getEnvironment, Projects } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { findWorkflowOptions } from '../admission/workflow-options.store';
import type { NewRunRow } from '../lifecycle/submit.store';
import { Results } from '../results/results.service';
import { Arrivals } from './arrivals';
import { checkEnvironmentRuns } from './check-workflow';
import { LaterStarts } from './later-starts';
import { placeRun } from './place-run';
import { QueueLimit } from './queue-limit';

export type RunRequest = Omit<BodyOf<'submitRun'>, 'input'> & { input: string | null };

/** Starts several runs in one transaction, so that all of them start or none does. */
@Injectable()
export class RunBatches {
  constructor(
    private readonly database: Database,
    private readonly projects: Projects,
    private readonly queueLimit: QueueLimit,
    private readonly laterStarts: LaterStarts,
    private readonly arrivals: Arrivals,
    private readonly results: Results,
  ) {}

  async submit(
    caller: Caller,
    { projectId, environment: name }: ParamsOf<'submitRunBatch'>,
    requests: readonly RunRequest[],
  ): Promise<ResponseOf<'submitRunBatch'>> {
    const opened = await this.projects.open(caller, projectId);
    if (requests.some(({ startAt }) => startAt !== undefined)) await this.laterStarts.admit();
    await this.queueLimit.admit(await getEnvironment(this.database.queries, opened, name), requests.length);

    return this.projects.change(caller, projectId, async (tx, project) => {
      const state = await loadProjectState(tx, project);
      const origin = { createdBy: caller.principal.credentialId };
      const ids = await this.insert(tx, state, environmentIn(state, name), requests, origin);
      return {
        result: { items: await this.results.summaries(tx, ids) },
        audit: { target: name, after: { runs: ids.length, first: ids[0], last: ids.at(-1) } },
      };
    });
  }

  /** Returns the new runs' ids, in the order of the requests. A refusal comes before any write. */
  async insert(
    tx: Queries,
    state: ProjectState,
    environment: EnvironmentState,
    requests: readonly RunRequest[],
    origin: Pick<NewRunRow, 'createdBy' | 'schedule'>,
  ): Promise<string[]> {
    const options = await findWorkflowOptions(tx, environment.id, environment.lastActive?.artifactId ?? null);
    const rows = requests.map(({ memoryMib = null, ...request }, at): NewRunRow => {
      try {
        checkEnvironmentRuns(environment, request.workflow);
        const placement = placeRun(state, environment, memoryMib, options.get(request.workflow));
        return {
          ...request,
          ...placement,
          ...origin,
          id: newId('run'),
          environmentId: environment.id,
        };
      } catch (error) {
        if (!(error instanceof Problem) || requests.length === 1) throw error;
        throw new Problem(error.code, `No run was started, because of runs.${at}: ${error.message}`, error.extras);
      }
    });
    await this.arrivals.insert(tx, rows);
    return rows.map(({ id }) => id);
  }
}
