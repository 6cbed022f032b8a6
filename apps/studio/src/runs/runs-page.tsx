import { formatWaitingFor, runErrorCodes, type RunSelection } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { RunLink } from '../incidents/run-link';
import { useProject } from '../project/context';
import { EnvironmentFilter } from '../project/environment-filter';
import { SelectFilter, TextFilter, useFilter } from '../ui/filters';
import { Page } from '../ui/page';
import { PagedTable } from '../ui/table';
import { Badge, durationBetween, When } from '../ui/text';
import { BulkButtons } from './bulk-buttons';
import { StartRun } from './start-run';
import { STATUS_CHOICES } from './statuses';
import { TagLinks } from './tag-links';
import { WorkflowFilter } from './workflow-filter';

const WAITS = (['signal', 'children', 'time'] as const).map(
  (kind) => [kind, `Waiting for ${formatWaitingFor(kind)}`] as const,
);

const RETRIED = [
  ['', 'Retried or not'],
  ['true', 'Retried'],
  ['false', 'Not retried'],
] as const;

export function RunsPage(): ReactNode {
  const { projectId, can } = useProject();
  const query = {
    environment: useFilter('environment')[0],
    status: useFilter('status')[0],
    waitingFor: useFilter('waitingFor')[0],
    workflow: useFilter('workflow')[0],
    errorCode: useFilter('errorCode')[0],
    tag: useFilter('tag')[0],
    retried: useFilter('retried')[0],
  } as RunSelection;
  const isFiltered = Object.values(query).some(Boolean);
  const actions = can('run') && (
    <>
      {isFiltered && <BulkButtons projectId={projectId} filter={query} />}
      <StartRun />
    </>
  );
  return (
    <Page title="Runs" actions={actions}>
      <div className="row filters">
        <EnvironmentFilter />
        <WorkflowFilter />
        <SelectFilter name="status" label="Status" choices={STATUS_CHOICES} />
        <SelectFilter name="waitingFor" label="Waiting for" choices={[['', 'Waiting or not'], ...WAITS]} />
        <SelectFilter name="errorCode" label="Error" choices={[['', 'Any error'], ...runErrorCodes]} />
        <SelectFilter name="retried" label="Retried" choices={RETRIED} />
        <TextFilter name="tag" label="Tag" />
      </div>
      <PagedTable
        label="Runs"
        list="listRuns"
        request={{ projectId, query }}
        isPagedInAddress
        keyOf={({ id }) => id}
        empty={isFiltered ? 'No run matches these filters.' : 'Nothing has run yet.'}
        columns={[
          { title: 'Run', cell: ({ id }) => <RunLink id={id} /> },
          { title: 'Workflow', cell: ({ workflow }) => <span className="clipped short">{workflow}</span> },
          { title: 'Environment', kind: 'below', cell: ({ environment }) => environment },
          { title: 'Status', cell: ({ status }) => <Badge of={status} /> },
          { title: 'Tags', kind: 'extra', cell: ({ tags }) => <TagLinks tags={tags} /> },
          {
            title: 'Detail',
            kind: 'wide below',
            cell: ({ error, waitingFor, retriedBy }) => (
              <span className="muted clipped">
                {retriedBy && (
                  <>
                    Retried by <RunLink id={retriedBy} />.{' '}
                  </>
                )}
                {error?.message ?? (waitingFor && `waiting for ${formatWaitingFor(waitingFor)}`)}
              </span>
            ),
          },
          { title: 'Took', kind: 'below', cell: ({ createdAt, endedAt }) => durationBetween(createdAt, endedAt) },
          { title: 'Created', kind: 'below', cell: ({ createdAt }) => <When at={createdAt} /> },
        ]}
      />
    </Page>
  );
}
