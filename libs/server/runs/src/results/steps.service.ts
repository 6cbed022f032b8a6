import type { Caller } from '@berthage/access';
import { type ListedStep, type Page, type QueryOf, RawJson, type Step, type StepSummary } from '@berthage/contracts';
import { Database, Problem, toPage } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { isWait } from '../waits/is-wait';
import { Results } from './results.service';
import { findStep, listSteps, type StepFacts } from './steps.store';

@Injectable()
export class Steps {
  constructor(
    private readonly database: Database,
    private readonly results: Results,
  ) {}

  async list(caller: Caller, runId: string, query: QueryOf<'listSteps'>): Promise<Page<ListedStep>> {
    const runHasEnded = (await this.results.open(caller, runId)).endedAt !== null;
    const fromIndex = query.cursor === undefined ? 0 : Math.min(Number(query.cursor) + 1, 2 ** 31 - 1);
    return toPage(
      await listSteps(this.database.queries, { runId, runHasEnded, fromIndex, take: query.limit + 1 }, query),
      query,
      ({ index }) => String(index),
      ({ inputPreview, resultPreview, ...row }) => ({
        ...toStepSummary(row, runHasEnded),
        ...(query.previews && { inputPreview, resultPreview }),
      }),
    );
  }

  async get(caller: Caller, runId: string, stepId: string): Promise<Step> {
    const { endedAt } = await this.results.open(caller, runId);
    const row = await findStep(this.database.queries, runId, stepIndexOf(stepId));
    if (row === null) throw Problem.notFound(`The step ${stepId}`);
    const raw = (json: string | null): RawJson => new RawJson(json ?? 'null');
    return {
      ...toStepSummary(row, endedAt !== null),
      input: raw(row.input),
      result: raw(row.status === 'completed' ? row.result : null),
      error: raw(row.status === 'failed' ? row.result : null),
    };
  }
}

export function stepIndexOf(stepId: string): number {
  if (!/^\d{1,9}$/.test(stepId)) throw Problem.notFound(`The step ${stepId}`);
  return Number(stepId);
}

export function toStepSummary(row: StepFacts, runHasEnded: boolean): StepSummary {
  const { kind, name, attempt, interruptions } = row;
  // That a wait's outcome has yet to reach the journal, and who then put it there, is of no interest to a user.
  const status = row.status === 'decided' ? 'waiting' : row.status;
  const settledBy = isWait(row) ? null : row.settledBy;
  return {
    id: String(row.index),
    kind,
    name,
    recoveryPolicy: row.policy,
    idempotencyKey: row.key,
    status: runHasEnded && (status === 'running' || status === 'waiting') ? 'abandoned' : status,
    attempt,
    interruptions,
    wakeAt: kind === 'child' ? null : (row.dueAt?.toISOString() ?? null),
    childRunId: row.childId,
    settledBy,
    startedAt: row.startedAt.toISOString(),
    endedAt: row.endedAt?.toISOString() ?? null,
  };
}
