import { describeCode } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { useProject } from '../project/context';
import { EnvironmentFilter } from '../project/environment-filter';
import { Command } from '../ui/copy';
import { useFilter } from '../ui/filters';
import { Page } from '../ui/page';
import { PagedTable } from '../ui/table';
import { Badge, ShortId, SizeText, When } from '../ui/text';

export function DeploymentsPage(): ReactNode {
  const { projectId } = useProject();
  const [environment] = useFilter('environment');
  return (
    <Page title="Deployments" actions={<EnvironmentFilter />}>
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
        isPagedInAddress
        columns={[
          {
            title: 'Deployment',
            cell: ({ id }) => (
              <Link href={`/deployments/${id}`}>
                <ShortId of={id} />
              </Link>
            ),
          },
          {
            title: 'Environment',
            cell: (deployment) => <span className="clipped short">{deployment.environment}</span>,
          },
          { title: 'Status', cell: ({ status }) => <Badge of={status} /> },
          {
            title: 'Code',
            kind: 'wide below',
            cell: (deployment) => <span className="clipped">{describeCode(deployment)}</span>,
          },
          { title: 'Size', kind: 'below', cell: ({ size }) => <SizeText of={size} /> },
          { title: 'Reason', kind: 'below', cell: ({ reason }) => reason },
          { title: 'Created', kind: 'below', cell: ({ createdAt }) => <When at={createdAt} /> },
        ]}
      />
    </Page>
  );
}
