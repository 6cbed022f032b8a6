import { formatResources } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Link, useLocation } from 'wouter';
import { client } from '../api/client';
import { useApi } from '../api/hooks';
import { holds } from '../api/rights';
import { useMe } from '../shell/session';
import { FormButton } from '../ui/dialog';
import { Field } from '../ui/form';
import { Notice } from '../ui/notice';
import { Page } from '../ui/page';
import { PagedTable } from '../ui/table';
import { When } from '../ui/text';

export function ProjectsPage({ org }: { org: string }): ReactNode {
  const me = useMe();
  const [, navigate] = useLocation();
  const details = useApi('getOrg', { org }).data;
  return (
    <Page
      title={org}
      lead={details && `On the plan ${details.plan}`}
      actions={
        holds(me, 'administer', org) && (
          <FormButton
            label="Create project"
            title="Create a project"
            look="primary"
            send={(typed) => client.call('createProject', { org, body: { slug: typed.text('slug').trim() } })}
            onDone={({ slug }) => navigate(`~/projects/${org}/${slug}`)}
          >
            <Field
              label="Name"
              name="slug"
              hint="Lowercase letters, digits and hyphens. It comes with preview, staging and production."
            />
          </FormButton>
        )
      }
    >
      {details?.suspended && (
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
