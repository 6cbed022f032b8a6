import type { Principal } from '@berthage/access';
import type { Page, QueryOf } from '@berthage/contracts';
import { newestFirst, type Queries, type Rows, toPage } from '@berthage/platform';
import { environmentsReadableBy, NEWEST_OF_ONES_OWN } from '@berthage/projects';

/** Those that the principal may read and that have a current deployment. */
export async function listDeployedEnvironments(
  db: Queries,
  principal: Principal,
  query: QueryOf<'listAdvice'>,
): Promise<Page<Rows.Environment>> {
  const readable = environmentsReadableBy(principal, query);
  const where = { ...readable, deletedAt: null, deployments: { some: { endedAt: null } } };
  const rows = await db.environment.findMany({ ...newestFirst(query, where), orderBy: NEWEST_OF_ONES_OWN });
  return toPage(
    rows,
    query,
    ({ id }) => id,
    (row) => row,
  );
}
