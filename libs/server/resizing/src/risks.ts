import type { SizeChangeReport } from '@berthage/contracts';
import { environmentIn, type Outcome } from '@berthage/deployments';
import { peaksAbove } from '@berthage/insights';
import type { Queries } from '@berthage/platform';
import { unsafeCallsInFlight } from './preview.store';

/**
 * Adds to a report the calls that its rollouts could cut off, and the recent runs that would not fit. `reachMib` is
 * given where runs may grow past the new size.
 */
export async function withRisks(tx: Queries, { report, state }: Outcome, reachMib = 0): Promise<SizeChangeReport> {
  const replaced = report.changes
    .filter(({ replacesWorkers }) => replacesWorkers)
    .map(({ environment }) => environment);
  const ceilings = report.changes.map(({ environment, to }) => ({
    environmentId: environmentIn(state, environment).id,
    environment,
    memoryMib: Math.max(to.memoryMib, reachMib),
  }));
  return {
    ...report,
    unsafeCalls: await unsafeCallsInFlight(tx, state.id, replaced),
    peaksAbove: await peaksAbove(tx, ceilings),
  };
}
