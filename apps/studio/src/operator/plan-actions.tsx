import type { Plan } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { expecting } from '../api/preconditions';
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
      send={(typed, api) =>
        api.call('putPlan', {
          name: plan?.name ?? typed.text('name').trim(),
          query: expecting(plan ?? null),
          body: { ...resourcesOf(typed, { mayBeZero: true }), maxProjects: typed.number('maxProjects') },
        })
      }
    >
      {!plan && (
        <Field label="Name" name="name" placeholder="team-plus" hint="Lowercase letters, digits and hyphens." />
      )}
      <ResourceFields of={plan} />
      <Field label="Most projects" name="maxProjects" type="number" min={0} defaultValue={plan?.maxProjects} />
      {plan && <p>The quota holds at once for every project on this plan. Lowering it stops no worker.</p>}
    </FormButton>
  );
}
