import { type NoParameters, type Queries, Statement } from '@berthage/platform';

/** The live workers that joined one environment with one credential. */
export interface JoinedWorkers {
  credentialId: string;
  orgId: string;
  projectId: string;
  environmentId: string;
  isEnvironmentDeleted: boolean;
  workerIds: string[];
}

const JOINED_WORKERS = new Statement<NoParameters, JoinedWorkers>(
  'joined-workers',
  `SELECT w.credential_id AS "credentialId" /* not null */,
     p.org_id AS "orgId", p.id AS "projectId", e.id AS "environmentId",
     e.deleted_at IS NOT NULL AS "isEnvironmentDeleted", array_agg(w.id) AS "workerIds"
   FROM workers w
   JOIN environments e ON e.id = w.environment_id
   JOIN projects p ON p.id = w.project_id
   WHERE w.exited_at IS NULL AND w.credential_id IS NOT NULL
   GROUP BY w.credential_id, p.id, e.id`,
);

export function findJoinedWorkers(db: Queries): Promise<JoinedWorkers[]> {
  return JOINED_WORKERS.rows(db, {});
}

export async function holdsRuns(db: Queries, workerId: string): Promise<boolean> {
  return (await db.run.count({ where: { workerId } })) > 0;
}
