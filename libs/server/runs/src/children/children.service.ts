import { countOf, type Size, type StepRecord } from '@berthage/contracts';
import { type EnvironmentState, type ProjectState, ProjectStates } from '@berthage/deployments';
import { afterCommit, Database, newId, Problem, type Queries, type Rows, Settings } from '@berthage/platform';
import type { WorkerRecord } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { findWorkflowOptions } from '../admission/workflow-options.store';
import type { NewRunRow } from '../lifecycle/submit.store';
import { Arrivals } from '../submission/arrivals';
import { placeRun } from '../submission/place-run';
import { QueueLimit } from '../submission/queue-limit';
import { Alarms } from '../waits/alarms';
import type { NewWait, WritingRun } from '../waits/waits.store';
import { childRunError } from './child-run-error';
import { type CallId, findRecordedCalls } from './children.store';
import { callInheritedChildren } from './inherited-children.store';

/** A parent's call of `ctx.run`. */
export interface ChildCall {
  run: WritingRun;
  step: StepRecord;
}

/** Where a worker's runs start their children, or why they cannot. */
export type Destination =
  | { state: ProjectState; environment: EnvironmentState; options: Map<string, Rows.WorkflowOptions> }
  | { refusal: Problem };

const idOf = ({ runId, index }: CallId): string => `${runId} ${index}`;

@Injectable()
export class Children {
  constructor(
    private readonly database: Database,
    private readonly states: ProjectStates,
    private readonly queueLimit: QueueLimit,
    private readonly arrivals: Arrivals,
    private readonly alarms: Alarms,
    private readonly settings: Settings,
  ) {}

  /** Call this before the transaction that starts the children, since it reads on connections of its own. */
  async destinationFor({ projectId, environmentId, artifactId }: WorkerRecord, count: number): Promise<Destination> {
    const state = await this.states.find(projectId);
    const environment = state?.environments.find(({ id }) => id === environmentId);
    if (state === undefined || environment === undefined) return { refusal: Problem.notFound('The environment') };
    try {
      await this.queueLimit.admit(environment, count);
    } catch (error) {
      if (error instanceof Problem) return { refusal: error };
      throw error;
    }
    return { state, environment, options: await findWorkflowOptions(this.database.queries, environmentId, artifactId) };
  }

  /**
   * Starts a run for each call that its locked parent has not made before. The waits that this returns have to be stored
   * in the same transaction, since they are what keeps a repeated write from starting the children again.
   */
  async start(tx: Queries, destination: Destination, calls: readonly ChildCall[]): Promise<NewWait[]> {
    const fresh = await withoutRecorded(tx, calls);
    const inherited = await this.findInherited(tx, fresh);
    const childCounts = new Map<string, number>();
    const rows: NewRunRow[] = [];

    const waits = fresh.map(({ run, step }): NewWait => {
      const { child, input, waitMs, waitUntilMs, result, ...header } = step;
      const wait = { ...header, runId: run.id, attempt: run.attempt };
      const count = (childCounts.get(run.id) ?? run.childCount) + 1;
      childCounts.set(run.id, count);

      let childId = inherited.get(idOf(wait));
      if (childId !== undefined && !child?.detached) return wait;
      try {
        if (childId === undefined) {
          const row = this.rowOf(destination, { run, step }, count);
          rows.push(row);
          childId = row.id;
        }
      } catch (error) {
        if (!(error instanceof Problem)) throw error;
        const message = `The child run of ${step.name} was not started. ${error.message}`;
        return { ...wait, waitMs: 0, outcome: 'failed', result: childRunError(error.code, null, message) };
      }
      if (!child?.detached) return { ...wait, childId };
      return { ...wait, childId, waitMs: 0, outcome: 'completed', result: JSON.stringify(childId) };
    });

    await this.arrivals.insert(tx, rows);
    return waits;
  }

  /** A retry starts no child that an earlier run of its line started. `InheritedChildren` goes on with those. */
  private async findInherited(tx: Queries, calls: readonly ChildCall[]): Promise<Map<string, string>> {
    const ofRetries = calls
      .filter(({ run }) => run.retryOf !== null)
      .map(({ run, step }) => ({ runId: run.id, index: step.index, key: step.key, detached: step.child?.detached }));
    if (ofRetries.length === 0) return new Map();
    const found = await callInheritedChildren(tx, ofRetries);
    if (found.length > 0) afterCommit(tx, () => this.alarms.inheritedChildren.ringIn(0));
    return new Map(found.map((call) => [idOf(call), call.childId]));
  }

  private rowOf(destination: Destination, { run, step }: ChildCall, childCount: number): NewRunRow {
    if ('refusal' in destination) throw destination.refusal;
    const { maxChildDepth, maxChildRuns } = this.settings;
    if (run.depth >= maxChildDepth)
      throw new Problem('LIMIT_REACHED', `Child runs may be nested at most ${maxChildDepth} deep.`);
    if (childCount > maxChildRuns)
      throw new Problem('LIMIT_REACHED', `${run.id} is at the limit of ${countOf(maxChildRuns, 'child run')}.`);

    const { state, environment, options } = destination;
    const { memoryMib, tags, concurrencyKey, detached } = step.child ?? {};
    // The same code has to work where Berthage does not size the workers, as under `berthage dev`.
    const statedMib = environment.hosting === 'managed' ? (memoryMib ?? null) : null;
    const placement =
      run.experimentOn === null
        ? placeRun(state, environment, statedMib, options.get(step.name))
        : { memoryMib: null, size: run.size as Size, maxSharing: null, escalated: false, rememberedWithinMib: null };
    return {
      id: newId('run'),
      environmentId: environment.id,
      workflow: step.name,
      input: step.input ?? null,
      createdBy: run.createdBy,
      artifactId: run.artifactId,
      experimentOn: run.experimentOn,
      parentId: run.id,
      parentStep: detached ? undefined : step.index,
      depth: run.depth + 1,
      tags,
      concurrencyKey,
      ...placement,
    };
  }
}

async function withoutRecorded(tx: Queries, calls: readonly ChildCall[]): Promise<ChildCall[]> {
  const mayBeRecorded = calls
    .filter(({ run, step }) => step.index < run.stepCount)
    .map(({ run, step }) => ({ runId: run.id, index: step.index }));
  const recorded = new Set((await findRecordedCalls(tx, mayBeRecorded)).map(idOf));
  return calls.filter(({ run, step }) => !recorded.has(idOf({ runId: run.id, index: step.index })));
}
