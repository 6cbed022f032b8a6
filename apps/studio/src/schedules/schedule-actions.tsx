import type { ScheduleSummary } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { expecting } from '../api/preconditions';
import { useProject } from '../project/context';
import { DialogButton, FormButton } from '../ui/dialog';
import { AddSchedule, EditSchedule } from './schedule-form';

export function NewSchedule({ environment }: { environment: string }): ReactNode {
  return (
    <DialogButton label="Add schedule" title={`Add a schedule to ${environment}`} look="primary">
      {(close) => <AddSchedule environment={environment} close={close} />}
    </DialogButton>
  );
}

export function ScheduleActions({ schedule }: { schedule: ScheduleSummary }): ReactNode {
  const { name, environment, cron, timezone, workflow, paused } = schedule;
  const target = { projectId: useProject().projectId, environment, name };
  const verb = paused ? 'Resume' : 'Pause';
  return (
    <>
      <DialogButton label="Edit" title={`Edit ${name} of ${environment}`} look="quiet">
        {(close) => <EditSchedule environment={environment} name={name} close={close} />}
      </DialogButton>
      <FormButton
        label={verb}
        title={`${verb} ${name} of ${environment}?`}
        look="quiet"
        send={(_, api) =>
          api.call('pauseSchedule', { ...target, query: expecting({ paused }), body: { paused: !paused } })
        }
      >
        <p>Ticks that fall in a pause are not made up for.</p>
      </FormButton>
      <FormButton
        label="Delete"
        title={`Delete ${name} of ${environment}?`}
        look="quiet"
        isDangerous
        send={(_, api) => api.call('deleteSchedule', { ...target, query: expecting({ cron, timezone, workflow }) })}
      >
        <p>The runs that it has started go on.</p>
      </FormButton>
    </>
  );
}
