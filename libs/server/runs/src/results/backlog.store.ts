import type { Backlog } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';
import { IS_LIMITED } from '../run-status';

/** Counting stops here, so that looking at a long queue costs no more than looking at a short one. */
const MAX_COUNTED = 10_000;

const LOAD_BACKLOG = new Statement<{ projectId: string }, Backlog['environments'][number]>(
  'load-backlog',
  `
  SELECT e.name, least(queue.count, ${MAX_COUNTED})::int AS queued, queue.count > ${MAX_COUNTED} AS "isCapped",
    least(waits.count, ${MAX_COUNTED})::int AS waiting, waits.count > ${MAX_COUNTED} AS "isWaitingCapped",
    (SELECT count(*)::int FROM workers w JOIN runs r ON r.worker_id = w.id
     WHERE w.project_id = e.project_id AND w.environment_id = e.id AND w.exited_at IS NULL AND r.status = 'running') AS running,
    (SELECT count(*)::int FROM runs WHERE project_id = e.project_id AND environment_id = e.id AND status = 'held') AS held
  FROM environments e, LATERAL (
    SELECT count(*) FROM (
      SELECT FROM runs WHERE environment_id = e.id AND status = 'queued'
      UNION ALL SELECT FROM runs WHERE environment_id = e.id AND ${IS_LIMITED} LIMIT ${MAX_COUNTED + 1}) head) queue, LATERAL (
    SELECT count(*) FROM (
      SELECT FROM runs WHERE environment_id = e.id AND status = 'waiting' LIMIT ${MAX_COUNTED + 1}) head) waits
  WHERE e.project_id = @projectId AND e.deleted_at IS NULL ORDER BY e.id`,
);

export function loadBacklog(db: Queries, projectId: string): Promise<Backlog['environments']> {
  return LOAD_BACKLOG.rows(db, { projectId });
}
