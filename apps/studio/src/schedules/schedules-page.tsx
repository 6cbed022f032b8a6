import type { ScheduleSummary, Tick } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { client } from '../api/client';
import { useEnvironments, useProject } from '../project/context';
import { DialogButton, FormButton } from '../ui/dialog';
import { SelectFilter, useFilter } from '../ui/filters';
import { Empty, Loaded } from '../ui/loaded';
import { Page } from '../ui/page';
import { PagedTable } from '../ui/table';
import { Badge, ShortId, When } from '../ui/text';
import { AddSchedule, EditSchedule } from './schedule-form';

export function SchedulesPage(): ReactNode {
  const { can } = useProject();
  const query = useEnvironments();
  const [wanted] = useFilter('environment');
  const names = (query.data ?? []).map(({ name }) => name);
  const environment = names.find((name) => name === (wanted ?? 'production')) ?? names[0];
  return (
    <Page
      title="Schedules"
      lead="Each tick starts one run."
      actions={
        environment && (
          <>
            <SelectFilter name="environment" label="Environment" choices={names} otherwise={environment} />
            {can('run') && (
              <DialogButton label="Add schedule" title={`Add a schedule to ${environment}`} look="primary">
                {(close) => <AddSchedule environment={environment} close={close} />}
              </DialogButton>
            )}
          </>
        )
      }
    >
      <Loaded query={query}>
        {() => (environment ? <Schedules environment={environment} /> : <Empty>There are no environments.</Empty>)}
      </Loaded>
    </Page>
  );
}

function Schedules({ environment }: { environment: string }): ReactNode {
  const { projectId, can } = useProject();
  return (
    <PagedTable
      label="Schedules"
      list="listSchedules"
      request={{ projectId, environment }}
      keyOf={({ name }) => name}
      empty={`${environment} has no schedules.`}
      columns={[
        { title: 'Name', cell: ({ name }) => <span className="clipped short">{name}</span> },
        { title: 'Workflow', kind: 'extra', cell: ({ workflow }) => <span className="clipped short">{workflow}</span> },
        {
          title: 'When',
          kind: 'extra',
          cell: ({ cron, timezone }) => (
            <>
              <code className="whole">{cron}</code> <span className="muted">{timezone}</span>
            </>
          ),
        },
        { title: 'Next tick', cell: ({ nextAt }) => <When at={nextAt} otherwise="paused" /> },
        { title: 'Last tick', kind: 'wide extra', cell: ({ lastTick }) => lastTick && <LastTick tick={lastTick} /> },
        can('run') && { cell: (schedule) => <Actions schedule={schedule} /> },
      ]}
    />
  );
}

function LastTick({ tick: { at, outcome, runId, reason } }: { tick: Tick }): ReactNode {
  return (
    <>
      <Badge of={outcome} /> <When at={at} />{' '}
      {runId && (
        <Link href={`/runs/${runId}`}>
          <ShortId of={runId} />
        </Link>
      )}
      {reason && <div className="muted">{reason}</div>}
    </>
  );
}

function Actions({ schedule: { name, environment, paused } }: { schedule: ScheduleSummary }): ReactNode {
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
        send={() => client.call('pauseSchedule', { ...target, body: { paused: !paused } })}
      >
        <p>Ticks that fall in a pause are not made up for.</p>
      </FormButton>
      <FormButton
        label="Delete"
        title={`Delete ${name} of ${environment}?`}
        look="quiet"
        isDangerous
        send={() => client.call('deleteSchedule', target)}
      >
        <p>The runs that it has started go on.</p>
      </FormButton>
    </>
  );
}
