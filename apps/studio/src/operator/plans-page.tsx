import { formatResources } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Page } from '../ui/page';
import { PagedTable } from '../ui/table';
import { PlanButton } from './plan-actions';

export function PlansPage(): ReactNode {
  return (
    <Page
      title="Plans"
      lead="A plan gives each project of an organization its quota. Lowering one stops no worker."
      actions={<PlanButton />}
    >
      <PagedTable
        label="Plans"
        list="listPlans"
        request={{}}
        keyOf={({ name }) => name}
        empty="There are no plans."
        columns={[
          { title: 'Plan', cell: ({ name }) => name },
          { title: 'Quota per project', cell: formatResources },
          { title: 'Projects', cell: ({ maxProjects }) => maxProjects },
          { cell: (plan) => <PlanButton plan={plan} /> },
        ]}
      />
    </Page>
  );
}
