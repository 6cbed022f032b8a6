import { hasRunsToRetry, type Incident, isFixOffered } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useProject } from '../project/context';
import { DialogButton, FormButton } from '../ui/dialog';
import { FixDialog } from './fix-dialog';

export function IncidentActions({ incident }: { incident: Incident }): ReactNode {
  const { id: incidentId, status, remedy, environment } = incident;
  if (!useProject().can('run')) return null;

  const label = !hasRunsToRetry(incident) ? 'Apply the fix' : remedy === null ? 'Retry these runs' : 'Fix and retry';
  return (
    <>
      {status === 'open' && (
        <FormButton
          label="Close incident"
          title="Close this incident?"
          look="quiet"
          send={(_, api) => api.call('closeIncident', { incidentId })}
        >
          <p>It leaves the list of open incidents. Its runs stay as they are.</p>
        </FormButton>
      )}
      {isFixOffered(incident) && (
        <DialogButton label={label} title={`Fix this incident in ${environment}`} look="primary">
          {(close) => <FixDialog incident={incident} close={close} />}
        </DialogButton>
      )}
    </>
  );
}
