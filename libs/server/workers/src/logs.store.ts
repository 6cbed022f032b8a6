import type { LogLine, LogPage, QueryOf } from '@berthage/contracts';
import type { Queries } from '@berthage/platform';
import type { WorkerRecord } from './workers.store';

export async function appendLogs(
  db: Queries,
  { id, environmentId, deploymentId }: Pick<WorkerRecord, 'id' | 'environmentId' | 'deploymentId'>,
  lines: readonly (Pick<LogLine, 'stream' | 'text'> & { at?: Date })[],
): Promise<void> {
  const streams = lines.map(({ stream }) => stream);
  const texts = lines.map(({ text }) => text);
  const times = lines.map(({ at }) => at?.toISOString() ?? '');
  await db.$executeRaw`
    INSERT INTO worker_logs (environment_id, deployment_id, worker_id, at, stream, text)
    SELECT ${environmentId}, ${deploymentId}, ${id}, coalesce(nullif(at, '')::timestamptz, now()), stream, text
    FROM unnest(${times}::text[], ${streams}::text[], ${texts}::text[]) AS line (at, stream, text)`;
}

export async function lastLogTime(db: Queries, workerId: string): Promise<Date | undefined> {
  const [last] = await db.$queryRaw<{ at: Date }[]>`
    SELECT at FROM worker_logs WHERE worker_id = ${workerId}
      AND environment_id = (SELECT environment_id FROM workers WHERE id = ${workerId}) ORDER BY id DESC LIMIT 1`;
  return last?.at;
}

/** Keeps an environment's newest lines. */
export async function trimLogs(db: Queries, environmentId: string, keep: number): Promise<void> {
  await db.$executeRaw`
    DELETE FROM worker_logs WHERE environment_id = ${environmentId} AND id <= (
      SELECT id FROM worker_logs WHERE environment_id = ${environmentId} ORDER BY id DESC OFFSET ${keep} LIMIT 1)`;
}

/** Oldest first. With `tail`, the page is the last one. */
export async function readLogs(
  db: Queries,
  scope: { environmentId: string; deploymentId?: string },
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
    })),
    nextCursor: found.length > limit ? followCursor : null,
    followCursor,
  };
}
