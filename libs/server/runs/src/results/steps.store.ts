import type { Queries, Rows } from '@berthage/platform';

const PAYLOADS = { input: true, result: true, cutOffError: true } as const;

export type StepWithoutPayloads = Omit<Rows.Step, keyof typeof PAYLOADS>;

export type Indexes = { gte: number } | { in: number[] };

export function findStep(db: Queries, runId: string, index: number): Promise<Rows.Step | null> {
  return db.step.findUnique({ where: { runId_index: { runId, index } } });
}

export function listSteps(db: Queries, runId: string, index: Indexes, take?: number): Promise<StepWithoutPayloads[]> {
  return db.step.findMany({ where: { runId, index }, orderBy: { index: 'asc' }, take, omit: PAYLOADS });
}
