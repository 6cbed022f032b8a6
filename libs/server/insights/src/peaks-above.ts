import { maxOf, sumOf, wouldNotFit } from '@berthage/capacity';
import type { SizeChangeReport } from '@berthage/contracts';
import type { Queries } from '@berthage/platform';
import { groupBy } from './usage/add-up';
import { readTallies } from './usage/tallies.store';
import { hoursOf } from './usage/window';

const MAX_WORKFLOWS = 20;

/** The workflows whose peaks, over advice's default window, would not fit new ceilings. */
export async function peaksAbove(
  tx: Queries,
  ceilings: readonly { environmentId: string; environment: string; memoryMib: number }[],
): Promise<SizeChangeReport['peaksAbove']> {
  const environmentIds = ceilings.map(({ environmentId }) => environmentId);
  const { peaks } = await readTallies(tx, { environmentIds }, hoursOf({}), 'workflow');
  return ceilings
    .flatMap(({ environmentId, environment, memoryMib }) => {
      const above = peaks.filter((row) => row.environmentId === environmentId && wouldNotFit(row, memoryMib));
      return [...groupBy(above, ({ workflow }) => workflow)].map(([workflow, rows]) => ({
        environment,
        workflow,
        // A run that is still going is not counted yet, although its peak is on record, so the count is at least 1.
        runs: sumOf(rows, ({ runs }) => runs) || 1,
        peakMemoryMib: maxOf(rows, ({ maxMib }) => maxMib),
      }));
    })
    .sort((a, b) => b.peakMemoryMib - a.peakMemoryMib)
    .slice(0, MAX_WORKFLOWS);
}
