import type { Org, User } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useAll } from '../api/hooks';
import { editOf } from '../api/preconditions';
import { ShownOnce } from '../ui/copy';
import { FormButton } from '../ui/dialog';
import { Check, Field, Select } from '../ui/form';
import { Loaded } from '../ui/loaded';

export function NewOrg(): ReactNode {
  return (
    <FormButton
      label="Create organization"
      title="Create an organization"
      look="primary"
      send={(typed, api) => api.call('createOrg', { body: { slug: typed.text('slug').trim() } })}
    >
      <Field label="Name" name="slug" hint="You own it until you have invited another owner and left." />
    </FormButton>
  );
}

export function EditOrg({ org }: { org: Org }): ReactNode {
  return (
    <FormButton
      label="Edit"
      title={`Edit ${org.slug}`}
      submit="Save"
      look="quiet"
      send={async (typed, api) => {
        const edit = editOf(org, { plan: typed.optional('plan'), suspended: typed.has('suspended') });
        if (edit) await api.call('updateOrg', { org: org.slug, ...edit });
      }}
    >
      <OrgFields org={org} />
    </FormButton>
  );
}

function OrgFields({ org }: { org: Org }): ReactNode {
  return (
    <>
      <Loaded query={useAll('listPlans', {}, { everyMs: false })}>
        {(plans) => <Select label="Plan" name="plan" choices={plans.map(({ name }) => name)} defaultValue={org.plan} />}
      </Loaded>
      <Check
        name="suspended"
        label="Suspended"
        hint="Its workers and credentials stop, and its data is kept."
        defaultChecked={org.suspended}
      />
    </>
  );
}

export function UserActions({ user: { id: userId, name, email, operator } }: { user: User }): ReactNode {
  return (
    <>
      {email !== null && (
        <FormButton
          label="Reset password"
          title={`Reset the password of ${name}`}
          submit="Create link"
          look="quiet"
          send={(_, api) => api.call('createPasswordReset', { userId })}
          after={({ url }) => <ShownOnce what="link" text={url} />}
        >
          <p>You get a link to hand over, good for a day. Using it revokes their sessions and keys.</p>
        </FormButton>
      )}
      <FormButton
        label={operator ? 'Remove operator' : 'Make operator'}
        title={operator ? `Make ${name} an ordinary user?` : `Make ${name} an operator?`}
        look="quiet"
        isDangerous
        send={(_, api): Promise<unknown> =>
          operator ? api.call('removeOperator', { userId }) : api.call('addOperator', { body: { userId } })
        }
      >
        <p>An operator manages sizes, plans and organizations, and can take over any account.</p>
      </FormButton>
    </>
  );
}
