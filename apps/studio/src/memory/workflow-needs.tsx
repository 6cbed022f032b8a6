import { formatHeld } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useApi } from '../api/hooks';
import { useProject } from '../project/context';
import { Loaded } from '../ui/loaded';
import { Section } from '../ui/page';
import { Table } from '../ui/table';
import { ResetNeeds } from './reset-needs';

const amount = (mib: number | null): ReactNode => mib !== null && formatHeld(mib);

export function WorkflowNeeds({ environment }: { environment: string }): ReactNode {
  const { projectId, can } = useProject();
  const needs = useApi('listMemoryNeeds', { projectId, environment }, { everyMs: 5000 });
  return (
    <Section title="Runs per worker" lead="A worker takes another run only if what its workflow needs still fits.">
      <Loaded query={needs}>
        {({ items }) => (
          <Table
            label="Needs of workflows"
            items={items}
            keyOf={({ workflow }) => workflow}
            empty="No run has been measured, so a worker takes runs up to its concurrency."
            columns={[
              { title: 'Workflow', cell: ({ workflow }) => <span className="clipped short">{workflow}</span> },
              { title: 'Needs', cell: ({ needMib }) => (needMib === 0 ? 'little' : formatHeld(needMib)) },
              {
                title: 'Per worker',
                cell: ({ startsAlone, runsPerWorker }) => (startsAlone ? 'alone, on a side worker' : runsPerWorker),
              },
              { title: 'Its code asks for', kind: 'extra', cell: ({ statedMib }) => amount(statedMib) },
              { title: 'Runs measured', kind: 'extra', cell: ({ measuredRuns }) => measuredRuns },
              { title: 'Median', kind: 'extra', cell: ({ medianMib }) => amount(medianMib) },
              { title: 'Largest', kind: 'extra', cell: ({ largestMib }) => amount(largestMib) },
              can('deploy') && {
                cell: ({ workflow, measuredRuns, lastKillAt }) =>
                  (measuredRuns > 0 || lastKillAt !== null) && (
                    <ResetNeeds environment={environment} workflow={workflow} />
                  ),
              },
            ]}
          />
        )}
      </Loaded>
    </Section>
  );
}
