import type { IncidentSummary } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { useProject } from '../project/context';
import { EnvironmentFilter } from '../project/environment-filter';
import { SelectFilter, useFilter } from '../ui/filters';
import { Page } from '../ui/page';
import { PagedTable } from '../ui/table';
import { Badge, ShortId, SizeText, When, wordsFor } from '../ui/text';

export function IncidentsPage(): ReactNode {
  const { projectId } = useProject();
  const [environment] = useFilter('environment');
  const status = useFilter('status')[0] as IncidentSummary['status'] | undefined;
  return (
    <Page
      title="Incidents"
      lead="Each is one fault, from the first death of a worker to the last."
      actions={
        <>
          <EnvironmentFilter />
          <SelectFilter name="status" label="Status" choices={[['', 'Any status'], 'open', 'closed']} />
        </>
      }
    >
      <PagedTable
        label="Incidents"
        list="listIncidents"
        request={{ query: { project: projectId, environment, status } }}
        isPagedInAddress
        keyOf={({ id }) => id}
        empty={(environment ?? status) ? 'No incident matches these filters.' : 'No worker has died with a run on it.'}
        columns={[
          {
            title: 'Incident',
            cell: ({ id }) => (
              <Link href={`/incidents/${id}`}>
                <ShortId of={id} />
              </Link>
            ),
          },
          { title: 'Verdict', kind: 'extra', cell: ({ verdict }) => <Badge of={verdict} /> },
          { title: 'Cause', cell: ({ cause, verdict }) => wordsFor(cause ?? verdict) },
          { title: 'Status', cell: (incident) => <Badge of={incident.status} /> },
          { title: 'Environment', kind: 'below', cell: (incident) => incident.environment },
          { title: 'Size', kind: 'wide extra', cell: ({ size }) => <SizeText of={size} /> },
          { title: 'Deaths', kind: 'extra', cell: ({ deathCount }) => deathCount },
          { title: 'Runs hit', kind: 'extra', cell: ({ runCount }) => runCount },
          { title: 'Began', kind: 'below', cell: ({ createdAt }) => <When at={createdAt} /> },
        ]}
      />
    </Page>
  );
}
