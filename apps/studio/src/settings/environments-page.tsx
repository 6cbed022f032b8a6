import type { Environment } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useApi } from '../api/hooks';
import { useEnvironments, useProject } from '../project/context';
import { ChangeSizeButton } from '../sizes/change-size';
import { EnvironmentSize } from '../sizes/environment-size';
import { SIZE_SOURCES } from '../sizes/size-sources';
import { Loaded } from '../ui/loaded';
import { Page, Section } from '../ui/page';
import { Table } from '../ui/table';
import { Badge, SizeText } from '../ui/text';
import { EnvironmentActions } from './environment-actions';
import { ChangeDefaultSize, DeleteProject, NewEnvironment } from './project-actions';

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
              { title: 'Environment', cell: ({ name }) => <strong className="wrapped">{name}</strong> },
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
              {can('resize') && <ChangeDefaultSize current={size?.name ?? ''} />}
            </div>
          )}
        </Loaded>
      </Section>
      {can('administer') && <DeleteProject />}
    </Page>
  );
}

function SizeCell({ environment }: { environment: Environment }): ReactNode {
  const { hosting, size, sizeSource } = environment;
  if (size === null || sizeSource === null) return <Badge of={hosting} />;
  return (
    <>
      <EnvironmentSize environment={environment} />
      {!size.offered && size.name !== null && (
        <>
          {' '}
          <span className="badge warn">retired</span>
        </>
      )}
      {sizeSource !== 'environment' && <small>Not set here: from {SIZE_SOURCES[sizeSource]}</small>}
    </>
  );
}
