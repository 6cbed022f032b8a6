import { formatResources, type Plan } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { client } from '../api/client';
import { FormButton } from '../ui/dialog';
import { Field } from '../ui/form';
import { Page } from '../ui/page';
import { PagedTable } from '../ui/table';
import { ResourceFields, resourcesOf } from './resource-fields';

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

function PlanButton({ plan }: { plan?: Plan }): ReactNode {
  return (
    <FormButton
      label={plan ? 'Edit' : 'Add plan'}
      title={plan ? `Edit ${plan.name}` : 'Add a plan'}
      look={plan ? 'quiet' : 'primary'}
      submit="Save"
      send={(typed) =>
        client.call('putPlan', {
          name: plan?.name ?? typed.text('name').trim(),
          body: { ...resourcesOf(typed, { mayBeZero: true }), maxProjects: typed.number('projects') },
        })
      }
    >
      {!plan && <Field label="Name" name="name" hint="A plan of the same name is replaced." />}
      <ResourceFields of={plan} />
      <Field label="Most projects" name="projects" type="number" min={0} defaultValue={plan?.maxProjects} />
    </FormButton>
  );
}
