import { type Environment, formatResources } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { client, hasCode } from '../api/client';
import { useAll, useReading } from '../api/hooks';
import { editOf } from '../api/preconditions';
import { failureOf, lastKnown } from '../api/reading';
import { FormButton } from '../ui/dialog';
import { Check, type Choice, Field, Select, type Typed, useTyped } from '../ui/form';
import { Loaded } from '../ui/loaded';
import { Notice } from '../ui/notice';

type Edit = ReturnType<
  typeof editOf<Pick<Environment, 'minReplicas' | 'maxReplicas' | 'concurrency' | 'spareWorker' | 'escalation'>>
>;

export function ConfigureEnvironment({ environment }: { environment: Environment }): ReactNode {
  const { projectId, name } = environment;
  return (
    <FormButton
      label="Configure"
      title={`Configure ${name}`}
      submit="Save"
      send={async (typed, api) => {
        const edit = editIn(environment, typed);
        if (edit) await api.call('updateEnvironment', { projectId, environment: name, ...edit });
      }}
    >
      <Settings environment={environment} />
      <Warning environment={environment} />
    </FormButton>
  );
}

function editIn(seen: Environment, typed: Typed): Edit {
  const concurrency = typed.number('concurrency');
  if (seen.hosting !== 'managed') return editOf(seen, { concurrency });
  const maxSize = typed.optional('escalation');
  return editOf(seen, {
    minReplicas: typed.number('minReplicas'),
    maxReplicas: typed.number('maxReplicas'),
    concurrency,
    spareWorker: typed.has('spareWorker'),
    // The field is missing until the sizes have been read.
    ...(typed.has('escalation') && { escalation: maxSize === undefined ? null : { maxSize } }),
  });
}

/** Asks the server, as the user types, whether the settings would fit the quota. */
function Warning({ environment }: { environment: Environment }): ReactNode {
  const typed = useTyped();
  const body = (typed && editIn(environment, typed)?.body) ?? {};
  const request = { projectId: environment.projectId, environment: environment.name, query: { dryRun: true }, body };
  const query = useReading(['preview', request], () => client.call('updateEnvironment', request), { isSnapshot: true });
  const failure = failureOf(query);
  const warning = hasCode(failure, 'QUOTA_EXCEEDED') ? failure?.message : lastKnown(query)?.cannotStart;
  return warning && <Notice tone="warn">{warning}</Notice>;
}

function Settings({
  environment: { hosting, minReplicas, maxReplicas, concurrency, spareWorker, escalation },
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
      <Check
        name="spareWorker"
        label="Keep a spare worker"
        hint="It waits, already started, in the place that is kept for rollouts."
        defaultChecked={spareWorker}
      />
      <Loaded query={catalogue}>
        {(sizes) => (
          <Select
            label="Escalation"
            name="escalation"
            defaultValue={escalation?.maxSize}
            hint="A worker that nears its memory limit may grow up to this size."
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
