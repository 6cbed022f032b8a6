import type { Caller } from '@berthage/access';
import { type Page, type PageQuery, RawJson, type Step, type StepSummary } from '@berthage/contracts';
import { Database, Problem, type Rows, toPage } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Results } from './results.service';

const PAYLOADS = { input: true, result: true, cutOffError: true } as const;

export type Indexes = { gte: number } | { in: number[] };

@Injectable()
export class Steps {
  constructor(
    private readonly database: Database,
    private readonly results: Results,
  ) {}

  async list(caller: Caller, runId: string, query: PageQuery): Promise<Page<StepSummary>> {
    const { endedAt } = await this.results.open(caller, runId);
    const from = query.cursor === undefined ? 0 : Math.min(Number(query.cursor) + 1, 2 ** 31 - 1);
    return toPage(
      await this.read(runId, { gte: from }, query.limit + 1, endedAt !== null),
      query,
      ({ id }) => id,
      (step) => step,
    );
  }

  async get(caller: Caller, runId: string, stepId: string): Promise<Step> {
    const { endedAt } = await this.results.open(caller, runId);
    const row = await this.database.queries.step.findUnique({
      where: { runId_index: { runId, index: stepIndexOf(stepId) } },
    });
    if (row === null) throw Problem.notFound(`The step ${stepId}`);
    const raw = (json: string | null): RawJson => new RawJson(json ?? 'null');
    return {
      ...toStepSummary(row, endedAt !== null),
      input: raw(row.input),
      result: raw(row.status === 'completed' ? row.result : null),
      error: raw(row.status === 'failed' ? row.result : null),
    };
  }

  /** For callers that have already been let into the run's project. */
  async read(runId: string, index: Indexes, take: number | undefined, runHasEnded: boolean): Promise<StepSummary[]> {
    const rows = await this.database.queries.step.findMany({
      where: { runId, index },
      orderBy: { index: 'asc' },
      take,
      omit: PAYLOADS,
    });
    return rows.map((row) => toStepSummary(row, runHasEnded));
  }
}

export function stepIndexOf(stepId: string): number {
  if (!/^\d{1,9}$/.test(stepId)) throw Problem.notFound(`The step ${stepId}`);
  return Number(stepId);
}

function toStepSummary(row: Omit<Rows.Step, keyof typeof PAYLOADS>, runHasEnded: boolean): StepSummary {
  const { kind, name, attempt, interruptions, settledBy } = row;
  return {
    id: String(row.index),
    kind,
    name,
    recoveryPolicy: row.policy,
    idempotencyKey: row.key,
    status: runHasEnded && row.status === 'running' ? 'abandoned' : row.status,
    attempt,
    interruptions,
    settledBy,
    startedAt: row.startedAt.toISOString(),
    endedAt: row.endedAt?.toISOString() ?? null,
  };
}
