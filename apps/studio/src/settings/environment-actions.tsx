import { type Environment, formatResources } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { client } from '../api/client';
import { useAll } from '../api/hooks';
import { useProject } from '../project/context';
import { FormButton } from '../ui/dialog';
import { Check, type Choice, Field, Select, type Typed } from '../ui/form';
import { Loaded } from '../ui/loaded';

export function EnvironmentActions({ environment }: { environment: Environment }): ReactNode {
  const { projectId, name, hosting, status } = environment;
  const where = { projectId, environment: name };
  return (
    <>
      <FormButton
        label="Configure"
        title={`Configure ${name}`}
        submit="Save"
        send={(typed) => save(environment, typed)}
      >
        <Settings environment={environment} />
      </FormButton>
      {hosting === 'managed' && status === 'running' && (
        <FormButton
          label="Stop"
          title={`Stop ${name}?`}
          look="quiet"
          send={() => client.call('stopEnvironment', where)}
        >
          <p>Its workers are drained. Unfinished runs wait until it is started again.</p>
        </FormButton>
      )}
      {status === 'stopped' && (
        <FormButton
          label="Start"
          title={`Start ${name}?`}
          look="quiet"
          send={() => client.call('startEnvironment', where)}
        >
          <p>Its last code is deployed again, at its present size.</p>
        </FormButton>
      )}
      {useProject().can('administer') && (
        <FormButton
          label="Delete"
          title={`Delete ${name}?`}
          look="quiet"
          isDangerous
          send={(typed) => client.call('deleteEnvironment', { ...where, query: { force: typed.has('force') } })}
        >
          <p>Its workers, runs, secrets and tokens go with it.</p>
          <Field label={`Type ${name} to confirm`} pattern={name} />
          <Check name="force" label="Cancel unfinished runs" />
        </FormButton>
      )}
    </>
  );
}

function Settings({
  environment: { hosting, minReplicas, maxReplicas, concurrency, escalation },
}: {
  environment: Environment;
}): ReactNode {
  const catalogue = useAll('listSizes', {}, { everyMs: false });
  const runsEach = (
    <Field label="Runs per worker" name="concurrency" type="number" min={1} defaultValue={concurrency} />
  );
  if (hosting !== 'managed') return runsEach;
  return (
    <>
      <div className="halves">
        <Field
          label="Fewest workers"
          name="minReplicas"
          type="number"
          min={0}
          defaultValue={minReplicas}
          hint="0 scales to zero."
        />
        <Field label="Most workers" name="maxReplicas" type="number" min={1} defaultValue={maxReplicas} />
      </div>
      {runsEach}
      <Loaded query={catalogue}>
        {(sizes) => (
          <Select
            label="Escalation"
            name="maxSize"
            defaultValue={escalation?.maxSize}
            hint="A run that runs out of memory is tried again on a larger worker of its own."
            choices={[
              ['', 'Off'],
              ...sizes
                .filter(({ name, offered }) => offered || name === escalation?.maxSize)
                .map((size): Choice => [size.name, `Up to ${size.label} (${formatResources(size)})`]),
            ]}
          />
        )}
      </Loaded>
    </>
  );
}

async function save({ projectId, name, escalation }: Environment, typed: Typed): Promise<void> {
  const where = { projectId, environment: name };
  const numbers = ['minReplicas', 'maxReplicas', 'concurrency'].filter((field) => typed.has(field));
  await client.call('updateEnvironment', {
    ...where,
    body: Object.fromEntries(numbers.map((field) => [field, typed.number(field)])),
  });
  const maxSize = typed.optional('maxSize');
  if (!typed.has('maxSize') || maxSize === escalation?.maxSize) return;
  await (maxSize === undefined
    ? client.call('clearEscalation', where)
    : client.call('setEscalation', { ...where, body: { maxSize } }));
}
