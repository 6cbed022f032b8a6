import { Problem, type Queries } from '@berthage/platform';
import { isFirstReleaseServing } from './leases.store';

/**
 * Refuses a feature that a 0.1.0 server could not read or would get wrong, while such a server is running. `features`
 * names it, in the plural.
 */
export async function refuseDuringUpgrade(db: Queries, leaseMs: number, features: string): Promise<void> {
  if (await isFirstReleaseServing(db, leaseMs))
    throw new Problem(
      'UNAVAILABLE',
      `${features} work once every server has been upgraded, and one of version 0.1.0 is still up.`,
    );
}
