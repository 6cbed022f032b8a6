import type { Queries, Rows } from '@berthage/platform';

const PAYLOADS = { input: true, result: true, cutOffError: true } as const;

/** What a step's summary is made from. */
export type StepFacts = Pick<
  Rows.Step,
  | ('index' | 'kind' | 'name' | 'policy' | 'key' | 'status' | 'attempt' | 'interruptions')
  | ('dueAt' | 'childId' | 'settledBy' | 'startedAt' | 'endedAt')
>;

export function findStep(db: Queries, runId: string, index: number): Promise<Rows.Step | null> {
  return db.step.findUnique({ where: { runId_index: { runId, index } } });
}

export function listSteps(db: Queries, runId: string, fromIndex: number, take: number): Promise<StepFacts[]> {
  return db.step.findMany({
    where: { runId, index: { gte: fromIndex } },
    orderBy: { index: 'asc' },
    take,
    omit: PAYLOADS,
  });
}
