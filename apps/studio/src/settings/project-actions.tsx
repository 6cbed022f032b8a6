import type { Hosting } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useProject } from '../project/context';
import { SizeDialog } from '../sizes/change-size';
import { DialogButton, FormButton } from '../ui/dialog';
import { Field, Select } from '../ui/form';
import { Section } from '../ui/page';
import { DeletionFields, explainInUse } from './environment-actions';

const HOSTINGS = [
  ['managed', 'Managed: Berthage runs the workers'],
  ['customer', 'Customer-hosted: you run the workers'],
  ['serverless', 'Serverless: Berthage calls your endpoint'],
] as const;

export function NewEnvironment(): ReactNode {
  const { projectId } = useProject();
  return (
    <FormButton
      label="Add environment"
      title="Add an environment"
      send={(typed, api) =>
        api.call('createEnvironment', {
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

export function DeleteProject(): ReactNode {
  const { project, projectId } = useProject();
  return (
    <Section title="Delete the project">
      <div className="card row apart">
        This removes its environments, workers, runs and tokens.
        <FormButton
          label="Delete project"
          title={`Delete ${project.slug}?`}
          isDangerous
          send={(typed, api) =>
            api.call('deleteProject', { projectId, query: { force: typed.has('force') } }).catch(explainInUse)
          }
          onDone={() => location.assign('/')}
        >
          <p>Its environments, workers, runs, secrets and tokens go with it.</p>
          <DeletionFields name={project.slug} />
        </FormButton>
      </div>
    </Section>
  );
}

export function ChangeDefaultSize({ current }: { current: string }): ReactNode {
  return (
    <DialogButton label="Change default" title="Change the project’s default size">
      {(close) => <SizeDialog current={current} close={close} />}
    </DialogButton>
  );
}
