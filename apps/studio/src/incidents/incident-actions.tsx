import { type CatalogueSize, countOf, type Incident, type IncidentRetry } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { client } from '../api/client';
import { useEnvironments, useProject } from '../project/context';
import { RetryFields, retryOptionsOf } from '../runs/run-actions';
import { ChangeSizeButton, ownSizeOf, SizeDialog } from '../sizes/change-size';
import { DialogButton, FormInDialog } from '../ui/dialog';
import { Notice } from '../ui/notice';
import { ShortId } from '../ui/text';

export function IncidentActions({ incident }: { incident: Incident }): ReactNode {
  const { id: incidentId, verdict, size, status, runs } = incident;
  const { can } = useProject();
  const environment = useEnvironments().data?.find(({ name }) => name === incident.environment);
  if (!can('run') || environment === undefined) return null;

  const needsMemory = verdict.startsWith('oom') && environment.hosting === 'managed';
  if (status === 'closed' || !runs.some((run) => run.status === 'failed'))
    return needsMemory && <ChangeSizeButton environment={environment} />;

  // If somebody has already made the workers larger, their size is the one to keep.
  const leastMib = Math.max((size?.memoryMib ?? 0) + 1, environment.size?.memoryMib ?? 0);
  const nextUp = (catalogue: readonly CatalogueSize[]): string | undefined =>
    catalogue
      .filter(({ offered, memoryMib }) => offered && memoryMib >= leastMib)
      .sort((a, b) => a.memoryMib - b.memoryMib)[0]?.name;
  return (
    <>
      <DialogButton
        label="Retry these runs"
        title="Retry the runs that failed"
        look={needsMemory ? undefined : 'primary'}
      >
        {(close) => (
          <FormInDialog
            submit="Retry"
            close={close}
            send={(typed) => client.call('retryIncident', { incidentId, body: retryOptionsOf(typed) })}
            after={(retried) => <Retried {...retried} close={close} />}
          >
            <RetryFields />
          </FormInDialog>
        )}
      </DialogButton>
      {needsMemory && (
        <DialogButton
          label="Resize and retry these runs"
          title={`Change the size of ${environment.name}`}
          look="primary"
        >
          {(close) => (
            <SizeDialog
              environment={environment}
              current={ownSizeOf(environment)}
              suggest={nextUp}
              close={close}
              extra={{
                label: 'Change size and retry',
                note: <p>Once the new workers are ready, the failed runs go on from their finished steps.</p>,
                after: async () => (
                  <Retried {...await client.call('retryIncident', { incidentId, body: {} })} close={close} />
                ),
              }}
            />
          )}
        </DialogButton>
      )}
    </>
  );
}

function Retried({ runs, skipped, close }: IncidentRetry & { close: () => void }): ReactNode {
  return (
    <>
      <p>Started {countOf(runs.length, 'run')}.</p>
      <div className="row">
        {runs.slice(0, 20).map(({ id }) => (
          <Link key={id} href={`/runs/${id}`} onClick={close}>
            <ShortId of={id} />
          </Link>
        ))}
      </div>
      {skipped.map(({ runId, reason }) => (
        <Notice key={runId} tone="warn">
          <ShortId of={runId} /> was not retried. {reason}
        </Notice>
      ))}
    </>
  );
}
