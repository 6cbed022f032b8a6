import type { AllocationSite } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';

export interface Leak {
  workerId: string;
  environmentId: string;
  /** The code that leaks. Null for a worker that Berthage does not run. */
  artifactId: string | null;
  mibPerRun: number;
  sites: AllocationSite[];
  seenAt: Date;
}

/**
 * Records a leak. Every replacement of a leaking worker leaks as well, so only the first of a day is marked as news for
 * webhooks. A report without allocation sites keeps those that are known.
 */
const SAVE_LEAK = new Statement<{ workerId: string; mibPerRun: number; sites: string }>(
  'save-leak',
  `INSERT INTO leaks AS old (id, project_id, environment_id, artifact_id, mib_per_run, sites, is_news, seen_at)
   SELECT w.id, w.project_id, w.environment_id, w.artifact_id, @mibPerRun::float8, @sites::jsonb, NOT EXISTS (
     SELECT FROM leaks WHERE environment_id = w.environment_id AND artifact_id IS NOT DISTINCT FROM w.artifact_id
       AND is_news AND seen_at > now() - interval '1 day'), now()
   FROM workers w WHERE w.id = @workerId
   ON CONFLICT (id) DO UPDATE SET mib_per_run = excluded.mib_per_run, seen_at = excluded.seen_at,
     sites = CASE WHEN excluded.sites = '[]' THEN old.sites ELSE excluded.sites END`,
);

export async function saveLeak(
  db: Queries,
  { workerId, mibPerRun, sites }: Pick<Leak, 'workerId' | 'mibPerRun' | 'sites'>,
): Promise<void> {
  await SAVE_LEAK.execute(db, { workerId, mibPerRun, sites: JSON.stringify(sites) });
}

/** Takes back the finding of a leak when the memory has stopped rising. A cache looks like a leak until it is full. */
export async function withdrawLeak(db: Queries, workerId: string): Promise<void> {
  await db.leak.updateMany({ where: { id: workerId, mibPerRun: { not: null } }, data: { mibPerRun: null } });
}

/** The latest leak that was seen in the environment since then. With `artifactId`, only one of that code. */
export async function findLatestLeak(
  db: Queries,
  where: { environmentId: string; artifactId?: string | null } | { id: string },
  since?: Date,
): Promise<Leak | undefined> {
  const row = await db.leak.findFirst({
    where: { ...where, mibPerRun: { not: null }, seenAt: { gte: since } },
    orderBy: { seenAt: 'desc' },
  });
  if (row?.mibPerRun == null) return undefined;
  const { id: workerId, environmentId, artifactId, mibPerRun, sites, seenAt } = row;
  return { workerId, environmentId, artifactId, mibPerRun, sites: sites as AllocationSite[], seenAt };
}
