import { type Queries, Statement } from '@berthage/platform';

const RUNS_PER_BATCH = 5000;
/** What a run's own rows take, and each of its steps, besides their payloads. */
const RUN_BYTES = 1024;
const STEP_BYTES = 256;
/** 0.1.0 counted a run's steps by the highest index that a worker sent, however few there were. */
const MAX_COUNTED_STEPS = 1_000_000;

const SIZE_OF_ALL_RUNS = new Statement<{ environmentId: string }, { projectId: string; diskBytes: number }>(
  'size-of-all-runs',
  `SELECT project_id AS "projectId", (pg_total_relation_size('runs') + pg_total_relation_size('steps'))::float8 AS "diskBytes"
  FROM environments WHERE id = @environmentId`,
);

/** The environment's project, and what the runs of all projects take on disk. */
export function sizeOfAllRuns(
  db: Queries,
  environmentId: string,
): Promise<{ projectId: string; diskBytes: number } | undefined> {
  return SIZE_OF_ALL_RUNS.first(db, { environmentId });
}

const SUM_STORED_RUNS = new Statement<{ projectId: string; after: string }, { last: string | null; bytes: number }>(
  'sum-stored-runs',
  `SELECT max(id) AS last, coalesce(sum(bytes), 0)::float8 AS bytes FROM (
    SELECT id, journal_bytes + ${RUN_BYTES} + ${STEP_BYTES} * least(step_count, ${MAX_COUNTED_STEPS})
      + coalesce(octet_length(input), 0) + coalesce(octet_length(output), 0) + coalesce(octet_length(error), 0) AS bytes
    FROM runs WHERE project_id = @projectId AND id > @after ORDER BY id LIMIT ${RUNS_PER_BATCH}) batch`,
);

export async function sumStoredRuns(db: Queries, projectId: string): Promise<number> {
  let total = 0;
  for (let after: string | null = ''; after !== null;) {
    const batch: { last: string | null; bytes: number } = await SUM_STORED_RUNS.one(db, { projectId, after });
    total += batch.bytes;
    after = batch.last;
  }
  return total;
}
