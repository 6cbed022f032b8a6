import type { SizeChangeReport } from '@berthage/contracts';
import type { Queries } from '@berthage/platform';

const PEAK_WINDOW_DAYS = 7;
/** The preview is made under the project's lock, so it reads a bounded number of runs. */
const RECENT_RUNS = 10_000;

export function unsafeCallsInFlight(
  db: Queries,
  projectId: string,
  environments: readonly string[],
): Promise<SizeChangeReport['unsafeCalls']> {
  return db.$queryRaw`
    SELECT e.name AS environment, s.name AS tool, count(*)::int
    FROM environments e
      JOIN workers w ON w.environment_id = e.id AND w.exited_at IS NULL
      JOIN runs r ON r.worker_id = w.id
      JOIN steps s ON s.run_id = r.id AND s.position IS NULL
    WHERE e.project_id = ${projectId} AND e.deleted_at IS NULL AND e.name = ANY(${environments}::text[])
      AND s.status = 'running' AND s.policy IN ('unknown_outcome', 'hold')
    GROUP BY 1, 2 ORDER BY 1, 2`;
}

/** Recent runs whose worker peaked above the new ceiling, or was killed at or above it. */
export async function peaksAbove(
  db: Queries,
  projectId: string,
  ceilings: readonly { environment: string; memoryMib: number }[],
): Promise<SizeChangeReport['peaksAbove']> {
  if (ceilings.length === 0) return [];
  return db.$queryRaw`
    SELECT e.name AS environment, r.workflow, count(DISTINCT r.id)::int AS runs, max(a.peak_memory_mib) AS "peakMemoryMib"
    FROM json_to_recordset(${JSON.stringify(ceilings)}::json) AS c(environment text, "memoryMib" int)
      JOIN environments e ON e.project_id = ${projectId} AND e.name = c.environment AND e.deleted_at IS NULL
      JOIN (SELECT id, environment_id, workflow FROM runs WHERE project_id = ${projectId} ORDER BY id DESC LIMIT ${RECENT_RUNS}) r
        ON r.environment_id = e.id
      JOIN attempts a ON a.run_id = r.id
    WHERE a.started_at > now() - ${PEAK_WINDOW_DAYS}::float8 * interval '1 day' AND a.peak_memory_mib >= c."memoryMib"
    GROUP BY 1, 2 ORDER BY 4 DESC LIMIT 20`;
}
