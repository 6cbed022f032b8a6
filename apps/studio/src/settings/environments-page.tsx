import type { Environment, Hosting } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { client } from '../api/client';
import { useApi } from '../api/hooks';
import { useEnvironments, useProject } from '../project/context';
import { ChangeSizeButton, SizeDialog } from '../sizes/change-size';
import { SIZE_SOURCES } from '../sizes/size-sources';
import { DialogButton, FormButton } from '../ui/dialog';
import { Check, Field, Select } from '../ui/form';
import { Loaded } from '../ui/loaded';
import { Page, Section } from '../ui/page';
import { Table } from '../ui/table';
import { Badge, SizeText } from '../ui/text';
import { EnvironmentActions } from './environment-actions';

const HOSTINGS = [
  ['managed', 'Managed: Berthage runs the workers'],
  ['customer', 'Customer-hosted: you run the workers'],
  ['serverless', 'Serverless: Berthage calls your endpoint'],
] as const;

export function EnvironmentsPage(): ReactNode {
  const { projectId, can } = useProject();
  const settings = useApi('getSizeSettings', { projectId });
  return (
    <Page title="Environments" actions={can('administer') && <NewEnvironment />}>
      <Loaded query={useEnvironments()}>
        {(environments) => (
          <Table
            label="Environments"
            items={environments}
            keyOf={({ id }) => id}
            empty="This project has no environment."
            columns={[
              { title: 'Environment', cell: ({ name }) => <strong>{name}</strong> },
              { title: 'Worker size', cell: (environment) => <SizeCell environment={environment} /> },
              {
                title: 'Status',
                kind: 'extra',
                cell: ({ status, hosting }) =>
                  hosting === 'managed' && <Badge of={status} tone={status === 'running' ? 'good' : 'plain'} />,
              },
              {
                title: 'Workers',
                kind: 'extra',
                cell: ({ hosting, minReplicas, maxReplicas }) =>
                  hosting === 'managed' && [...new Set([minReplicas, maxReplicas])].join(' to '),
              },
              { title: 'Runs each', kind: 'extra', cell: ({ concurrency }) => concurrency },
              {
                title: 'Escalation',
                kind: 'extra',
                cell: ({ hosting, escalation }) =>
                  hosting === 'managed' && (escalation ? `up to ${escalation.maxSize}` : 'off'),
              },
              can('deploy') && {
                cell: (environment) => (
                  <>
                    <ChangeSizeButton environment={environment} />
                    <EnvironmentActions environment={environment} />
                  </>
                ),
              },
            ]}
          />
        )}
      </Loaded>
      <Section title="Project default" lead="The size of every managed environment that has none of its own.">
        <Loaded query={settings}>
          {({ default: size }) => (
            <div className="card row apart">
              {size ? <SizeText of={size} /> : 'Not set'}
              {can('resize') && (
                <DialogButton label="Change default" title="Change the project’s default size">
                  {(close) => <SizeDialog current={size?.name ?? ''} close={close} />}
                </DialogButton>
              )}
            </div>
          )}
        </Loaded>
      </Section>
      {can('administer') && <DeleteProject />}
    </Page>
  );
}

function SizeCell({ environment: { hosting, size, sizeSource } }: { environment: Environment }): ReactNode {
  if (size === null || sizeSource === null) return <Badge of={hosting} />;
  const retired = !size.offered && size.name !== null && <span className="badge warn">retired</span>;
  if (sizeSource === 'environment')
    return (
      <>
        <SizeText of={size} /> {retired}
      </>
    );
  return (
    <>
      Not set {retired}
      <small>
        <SizeText of={size} />, from {SIZE_SOURCES[sizeSource]}
      </small>
    </>
  );
}

function NewEnvironment(): ReactNode {
  const { projectId } = useProject();
  return (
    <FormButton
      label="Add environment"
      title="Add an environment"
      send={(typed) =>
        client.call('createEnvironment', {
          projectId,
          body: { name: typed.text('name').trim(), hosting: typed.text('hosting') as Hosting },
        })
      }
    >
      <Field label="Name" name="name" hint="Lowercase letters, digits and hyphens." />
      <Select label="Hosting" name="hosting" choices={HOSTINGS} />
    </FormButton>
  );
}

function DeleteProject(): ReactNode {
  const { project, projectId } = useProject();
  return (
    <Section title="Delete the project">
      <div className="card row apart">
        This removes its environments, workers, runs and tokens.
        <FormButton
          label="Delete project"
          title={`Delete ${project.slug}?`}
          isDangerous
          send={(typed) => client.call('deleteProject', { projectId, query: { force: typed.has('force') } })}
          onDone={() => location.assign('/')}
        >
          <Field label={`Type ${project.slug} to confirm`} pattern={project.slug} />
          <Check name="force" label="Cancel unfinished runs" />
        </FormButton>
      </div>
    </Section>
  );
}
