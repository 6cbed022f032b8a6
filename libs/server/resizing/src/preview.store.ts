import type { SizeChangeReport } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';

type UnsafeCalls = SizeChangeReport['unsafeCalls'][number];

const UNSAFE_CALLS_IN_FLIGHT = new Statement<{ projectId: string; environments: readonly string[] }, UnsafeCalls>(
  'unsafe-calls-in-flight',
  `SELECT e.name AS environment, s.name AS tool, count(*)::int
   FROM environments e
     JOIN workers w ON w.environment_id = e.id AND w.exited_at IS NULL
     JOIN runs r ON r.worker_id = w.id
     JOIN steps s ON s.run_id = r.id AND s.position IS NULL
   WHERE e.project_id = @projectId AND e.deleted_at IS NULL AND e.name = ANY(@environments::text[])
     AND s.status = 'running' AND s.policy IN ('unknown_outcome', 'hold')
   GROUP BY e.name, s.name ORDER BY e.name, s.name`,
);

export function unsafeCallsInFlight(
  db: Queries,
  projectId: string,
  environments: readonly string[],
): Promise<UnsafeCalls[]> {
  return UNSAFE_CALLS_IN_FLIGHT.rows(db, { projectId, environments });
}
