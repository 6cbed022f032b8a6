import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { useEnvironmentChoices, useProject } from '../project/context';
import { Command } from '../ui/copy';
import { SelectFilter, useFilter } from '../ui/filters';
import { Page } from '../ui/page';
import { PagedTable } from '../ui/table';
import { Badge, ShortId, SizeText, When } from '../ui/text';

export function DeploymentsPage(): ReactNode {
  const { projectId } = useProject();
  const [environment] = useFilter('environment');
  return (
    <Page
      title="Deployments"
      actions={<SelectFilter name="environment" label="Environment" choices={useEnvironmentChoices()} />}
    >
      <PagedTable
        label="Deployments"
        list="listDeployments"
        request={{ projectId, query: { environment } }}
        keyOf={({ id }) => id}
        empty={
          <>
            Nothing has been deployed here.
            <Command text={`berthage deploy --env ${environment ?? 'preview'}`} />
          </>
        }
        columns={[
          {
            title: 'Deployment',
            cell: ({ id, environment: name }) => (
              <Link href={`/deployments/${id}`}>
                <ShortId of={id} />
                <small className="phone-only">{name}</small>
              </Link>
            ),
          },
          { title: 'Environment', kind: 'extra', cell: (deployment) => deployment.environment },
          { title: 'Status', cell: ({ status }) => <Badge of={status} /> },
          { title: 'Size', cell: ({ size }) => <SizeText of={size} /> },
          { title: 'Reason', kind: 'extra', cell: ({ reason }) => reason },
          {
            title: 'Commit',
            kind: 'wide extra',
            cell: ({ source }) => <span className="clipped">{source?.message ?? source?.commit}</span>,
          },
          { title: 'Created', kind: 'extra', cell: ({ createdAt }) => <When at={createdAt} /> },
        ]}
      />
    </Page>
  );
}
