import type { Incident } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useApi } from '../api/hooks';
import { RecordPage } from '../project/record-page';
import { LastLines } from '../ui/logs';
import { Fixes } from '../ui/notice';
import { Facts, Section } from '../ui/page';
import { Table } from '../ui/table';
import { Badge, Sentence, ShortId, SizeText, When, wordsFor } from '../ui/text';
import { AutopsySections } from './autopsy';
import { FixStatus } from './fix-dialog';
import { IncidentActions } from './incident-actions';
import { RunLink } from './run-link';
import { Summary } from './summary';

export function IncidentPage({ incidentId }: { incidentId: string }): ReactNode {
  const query = useApi('getIncident', { incidentId });
  return (
    <RecordPage
      kind="Incident"
      id={incidentId}
      query={query}
      projectIdOf={({ projectId }) => projectId}
      head={(incident) => ({
        title: `Incident in ${incident.environment}`,
        beside: <Badge of={incident.status} />,
        actions: <IncidentActions incident={incident} />,
      })}
    >
      {(incident) => <Details incident={incident} />}
    </RecordPage>
  );
}

function Details({ incident }: { incident: Incident }): ReactNode {
  const { verdict, evidence, size, culpritRunId, deaths, runs, unknownCalls, fixes, createdAt } = incident;
  const lastLines = deaths.at(-1)?.exit.lastLogLines ?? [];
  return (
    <>
      <div className="card verdict stack tight">
        <Summary incident={incident} />
        {!incident.fix && incident.remedy && (
          <p className="muted">
            <Sentence>{incident.remedy}</Sentence>
          </p>
        )}
      </div>
      {incident.fix && <FixStatus fix={incident.fix} />}
      {incident.autopsy && <AutopsySections autopsy={incident.autopsy} />}
      <Section title="Findings">
        <div className="card stack">
          <Facts
            of={{
              Verdict: <Badge of={verdict} />,
              Cause: incident.cause && wordsFor(incident.cause),
              Size: size && <SizeText of={size} />,
              Culprit: culpritRunId && <RunLink id={culpritRunId} />,
              Began: <When at={createdAt} />,
            }}
          />
          <Facts of={{ Evidence: evidence }} />
          <Fixes fixes={fixes} />
        </div>
      </Section>
      <Section title="Runs hit" lead="Only a run that died alone is charged. The others are run again.">
        <Table
          label="Runs hit"
          items={runs}
          keyOf={({ id }) => id}
          empty="The worker held no run."
          columns={[
            { title: 'Run', cell: ({ id }) => <RunLink id={id} /> },
            {
              title: 'Workflow',
              kind: 'wide extra',
              cell: ({ workflow }) => <span className="clipped">{workflow}</span>,
            },
            {
              title: 'Part',
              cell: ({ id, culprit }) => (
                <Badge of={culprit ? 'culprit' : incident.summary.startsWith(id) ? 'suspect' : 'neighbour'} />
              ),
            },
            { title: 'Now', cell: ({ status }) => <Badge of={status} /> },
            runs.some(({ retry }) => retry) && {
              title: 'Retried by',
              cell: ({ retry }) =>
                retry && (
                  <>
                    <RunLink id={retry.id} /> <Badge of={retry.status} />
                  </>
                ),
            },
          ]}
        />
      </Section>
      {unknownCalls.length > 0 && (
        <Section
          title="Calls of unknown outcome"
          lead="They were cut off and not repeated. Each may have taken effect."
        >
          <Table
            label="Calls of unknown outcome"
            items={unknownCalls}
            keyOf={({ runId, stepId }) => `${runId} ${stepId}`}
            empty={null}
            columns={[
              { title: 'Run', cell: ({ runId }) => <RunLink id={runId} /> },
              { title: 'Tool', cell: ({ name }) => <span className="clipped short">{name}</span> },
              { title: 'Key', kind: 'wide extra', cell: ({ idempotencyKey }) => <code>{idempotencyKey}</code> },
              { title: 'Status', cell: ({ status }) => <Badge of={status} /> },
            ]}
          />
        </Section>
      )}
      <Section title="Deaths">
        <Table
          label="Deaths"
          items={deaths}
          keyOf={({ workerId }) => workerId}
          empty={null}
          columns={[
            { title: 'Worker', kind: 'extra', cell: ({ workerId }) => <ShortId of={workerId} /> },
            { title: 'Verdict', cell: ({ exit }) => <Badge of={exit.verdict} /> },
            { title: 'Cause', kind: 'extra', cell: ({ cause }) => cause && wordsFor(cause) },
            { title: 'Size', kind: 'extra', cell: (death) => <SizeText of={death.size} /> },
            { title: 'Runs on it', cell: ({ runsOnWorker }) => runsOnWorker },
            {
              title: 'Open steps',
              kind: 'wide extra',
              cell: ({ openSteps }) => (
                <span className="clipped">{[...new Set(openSteps.map(({ name }) => name))].join(', ')}</span>
              ),
            },
            { title: 'When', cell: ({ at }) => <When at={at} /> },
          ]}
        />
      </Section>
      {lastLines.length > 0 && (
        <Section title="The last worker’s last lines">
          <LastLines lines={lastLines} />
        </Section>
      )}
    </>
  );
}
