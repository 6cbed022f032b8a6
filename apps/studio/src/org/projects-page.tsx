import { formatResources } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { useApi } from '../api/hooks';
import { lastKnown } from '../api/reading';
import { holds } from '../api/rights';
import { useMe } from '../shell/session';
import { Loaded } from '../ui/loaded';
import { Notice } from '../ui/notice';
import { Page } from '../ui/page';
import { PagedTable } from '../ui/table';
import { When } from '../ui/text';
import { NewProject } from './new-project';

export function ProjectsPage({ org }: { org: string }): ReactNode {
  const me = useMe();
  const query = useApi('getOrg', { org });
  return (
    <Page
      title={org}
      lead={
        <Loaded query={query} isInline>
          {({ plan }) => `On the plan ${plan}`}
        </Loaded>
      }
      actions={holds(me, 'administer', org) && <NewProject org={org} />}
    >
      {lastKnown(query)?.suspended && (
        <Notice tone="warn">This organization is suspended. Its data is kept, and an operator can resume it.</Notice>
      )}
      <PagedTable
        label="Projects"
        list="listOrgProjects"
        request={{ org }}
        keyOf={({ id }) => id}
        empty="There are no projects that you can see."
        columns={[
          {
            title: 'Project',
            cell: ({ id, slug }) =>
              holds(me, 'read', org, id) ? <Link href={`~/projects/${org}/${slug}`}>{slug}</Link> : slug,
          },
          { title: 'Quota', cell: ({ quota }) => formatResources(quota) },
          { title: 'Created', kind: 'extra', cell: ({ createdAt }) => <When at={createdAt} /> },
        ]}
      />
    </Page>
  );
}
