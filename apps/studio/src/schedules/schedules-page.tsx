import type { Tick } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { lastKnown } from '../api/reading';
import { useEnvironments, useProject } from '../project/context';
import { SelectFilter, useFilter } from '../ui/filters';
import { Empty, Loaded } from '../ui/loaded';
import { Page } from '../ui/page';
import { PagedTable } from '../ui/table';
import { Badge, ShortId, When } from '../ui/text';
import { NewSchedule, ScheduleActions } from './schedule-actions';

export function SchedulesPage(): ReactNode {
  const { can } = useProject();
  const query = useEnvironments();
  const [wanted] = useFilter('environment');
  const names = lastKnown(query)?.map(({ name }) => name);
  const environment = names?.find((name) => name === (wanted ?? 'production')) ?? (wanted ? undefined : names?.[0]);
  return (
    <Page
      title="Schedules"
      lead="Each tick starts one run."
      actions={
        names &&
        names.length > 0 && (
          <>
            <SelectFilter name="environment" label="Environment" choices={names} otherwise={environment} />
            {environment && can('run') && <NewSchedule environment={environment} />}
          </>
        )
      }
    >
      <Loaded query={query}>
        {() =>
          environment ? (
            <Schedules environment={environment} />
          ) : (
            <Empty>This project has no environment{wanted && ` ${wanted}`}.</Empty>
          )
        }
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
        can('run') && { cell: (schedule) => <ScheduleActions schedule={schedule} /> },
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
