import type { Org, User } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { client } from '../api/client';
import { useAll } from '../api/hooks';
import { UserText } from '../org/member-parts';
import { ShownOnce } from '../ui/copy';
import { FormButton } from '../ui/dialog';
import { TextFilter, useFilter } from '../ui/filters';
import { Check, Field, Select } from '../ui/form';
import { Loaded } from '../ui/loaded';
import { Page } from '../ui/page';
import { PagedTable } from '../ui/table';
import { Badge, When } from '../ui/text';

export function OrgsPage(): ReactNode {
  return (
    <Page
      title="Organizations"
      actions={
        <FormButton
          label="Create organization"
          title="Create an organization"
          look="primary"
          send={(typed) => client.call('createOrg', { body: { slug: typed.text('slug').trim() } })}
        >
          <Field label="Name" name="slug" hint="You own it until you have invited another owner and left." />
        </FormButton>
      }
    >
      <PagedTable
        label="Organizations"
        list="listOrgs"
        request={{}}
        keyOf={({ id }) => id}
        empty="There are no organizations."
        columns={[
          { title: 'Organization', cell: ({ slug }) => <Link href={`~/orgs/${slug}`}>{slug}</Link> },
          { title: 'Plan', cell: ({ plan }) => plan },
          { title: 'Status', cell: ({ suspended }) => <Badge of={suspended ? 'suspended' : 'active'} /> },
          { title: 'Created', kind: 'extra', cell: ({ createdAt }) => <When at={createdAt} /> },
          {
            cell: (org) => (
              <FormButton
                label="Edit"
                title={`Edit ${org.slug}`}
                submit="Save"
                look="quiet"
                send={(typed) =>
                  client.call('updateOrg', {
                    org: org.slug,
                    body: { plan: typed.optional('plan'), suspended: typed.has('suspended') },
                  })
                }
              >
                <OrgFields org={org} />
              </FormButton>
            ),
          },
        ]}
      />
    </Page>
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

export function UsersPage(): ReactNode {
  return (
    <Page title="Users" actions={<TextFilter name="email" label="Email" />}>
      <PagedTable
        label="Users"
        list="listUsers"
        request={{ query: { email: useFilter('email')[0] } }}
        keyOf={({ id }) => id}
        empty="Nobody has that email."
        columns={[
          { title: 'User', cell: (user) => <UserText of={user} /> },
          { title: 'Operator', kind: 'extra', cell: ({ operator }) => operator && 'yes' },
          { cell: (user) => <UserActions user={user} /> },
        ]}
      />
    </Page>
  );
}

function UserActions({ user: { id: userId, name, email, operator } }: { user: User }): ReactNode {
  return (
    <>
      {email !== null && (
        <FormButton
          label="Reset password"
          title={`Reset the password of ${name}`}
          submit="Create link"
          look="quiet"
          send={() => client.call('createPasswordReset', { userId })}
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
        send={(): Promise<unknown> =>
          operator ? client.call('removeOperator', { userId }) : client.call('addOperator', { body: { userId } })
        }
      >
        <p>An operator manages sizes, plans and organizations, and can take over any account.</p>
      </FormButton>
    </>
  );
}
