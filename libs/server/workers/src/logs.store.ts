import type { LogLine, LogPage, QueryOf } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';
import type { WorkerRecord } from './workers.store';

/** The arrays have one element for each line. The empty string stands for no run, no step, and the present time. */
const APPEND_LOGS = new Statement<{
  workerId: string;
  environmentId: string;
  deploymentId: string | null;
  times: string[];
  streams: string[];
  texts: string[];
  runIds: string[];
  stepIds: string[];
}>(
  'append-logs',
  `INSERT INTO worker_logs (environment_id, deployment_id, worker_id, at, stream, text, run_id, step_id)
  SELECT @environmentId, @deploymentId, @workerId, coalesce(nullif(at, '')::timestamptz, now()), stream, text,
    nullif(run_id, ''), nullif(step_id, '')
  FROM unnest(@times::text[], @streams::text[], @texts::text[], @runIds::text[], @stepIds::text[])
    AS line (at, stream, text, run_id, step_id)`,
);

/** Logs are indexed by environment and not by worker, which is why the worker's environment is looked up. */
const LAST_LOG_TIME = new Statement<{ workerId: string }, { at: Date }>(
  'last-log-time',
  `SELECT at FROM worker_logs
  WHERE worker_id = @workerId AND environment_id = (SELECT environment_id FROM workers WHERE id = @workerId)
  ORDER BY id DESC LIMIT 1`,
);

const TRIM_LOGS = new Statement<{ environmentId: string; keep: number }>(
  'trim-logs',
  `DELETE FROM worker_logs WHERE environment_id = @environmentId AND id <= (
    SELECT id FROM worker_logs WHERE environment_id = @environmentId ORDER BY id DESC OFFSET @keep LIMIT 1)`,
);

export async function appendLogs(
  db: Queries,
  { id, environmentId, deploymentId }: Pick<WorkerRecord, 'id' | 'environmentId' | 'deploymentId'>,
  lines: readonly (Pick<LogLine, 'stream' | 'text'> & Partial<Pick<LogLine, 'runId' | 'stepId'>> & { at?: Date })[],
): Promise<void> {
  const streams = lines.map(({ stream }) => stream);
  const texts = lines.map(({ text }) => text);
  const times = lines.map(({ at }) => at?.toISOString() ?? '');
  const runIds = lines.map(({ runId }) => runId ?? '');
  const stepIds = lines.map(({ stepId }) => stepId ?? '');
  await APPEND_LOGS.execute(db, { workerId: id, environmentId, deploymentId, times, streams, texts, runIds, stepIds });
}

export async function lastLogTime(db: Queries, workerId: string): Promise<Date | undefined> {
  return (await LAST_LOG_TIME.first(db, { workerId }))?.at;
}

/** Keeps an environment's newest lines. */
export async function trimLogs(db: Queries, environmentId: string, keep: number): Promise<void> {
  await TRIM_LOGS.execute(db, { environmentId, keep });
}

/** Oldest first. With `tail`, the page is the last one. */
export async function readLogs(
  db: Queries,
  scope: { environmentId: string; deploymentId?: string } | { runId: string },
  { limit, cursor = '0', tail, workerId }: QueryOf<'listEnvironmentLogs'>,
): Promise<LogPage> {
  const found = await db.workerLog.findMany({
    where: { ...scope, workerId, id: { gt: BigInt(cursor) } },
    orderBy: { id: tail ? 'desc' : 'asc' },
    take: tail ? limit : limit + 1,
  });
  const rows = tail ? found.reverse() : found.slice(0, limit);
  const followCursor = rows.at(-1)?.id.toString() ?? cursor;
  return {
    items: rows.map((row) => ({
      workerId: row.workerId,
      at: row.at.toISOString(),
      stream: row.stream as LogLine['stream'],
      text: row.text,
      runId: row.runId,
      stepId: row.stepId,
    })),
    nextCursor: found.length > limit ? followCursor : null,
    followCursor,
  };
}
