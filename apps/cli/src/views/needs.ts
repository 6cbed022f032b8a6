import { formatHeld, type WorkflowNeeds } from '@berthage/contracts';
import { ago, plain, table } from '../terminal/text';

const amount = (mib: number | null): string => (mib === null ? '' : formatHeld(mib));

export function needsView({ items }: WorkflowNeeds): string {
  if (items.length === 0) return 'Nothing is known of these workflows, so a worker takes runs up to its concurrency.';
  return table(
    ['WORKFLOW', 'NEEDS', 'PER WORKER', 'STATES', 'MEASURED', 'MEDIAN', 'LARGEST', 'LAST KILL'],
    items.map((need) => [
      plain(need.workflow),
      need.needMib === 0 ? 'little' : formatHeld(need.needMib),
      need.startsAlone ? 'alone, on a side worker' : String(need.runsPerWorker),
      amount(need.statedMib),
      String(need.measuredRuns),
      amount(need.medianMib),
      amount(need.largestMib),
      need.lastKillAt === null ? '' : ago(need.lastKillAt),
    ]),
  );
}
