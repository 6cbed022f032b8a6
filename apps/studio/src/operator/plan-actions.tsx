import type { Plan } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { client } from '../api/client';
import { FormButton } from '../ui/dialog';
import { Field } from '../ui/form';
import { ResourceFields, resourcesOf } from './resource-fields';

export function PlanButton({ plan }: { plan?: Plan }): ReactNode {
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
