import { formatWaitingFor, runErrorCodes, type RunSelection } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Link, useLocation } from 'wouter';
import { client } from '../api/client';
import { useEnvironmentChoices, useEnvironments, useProject } from '../project/context';
import { FormButton } from '../ui/dialog';
import { SelectFilter, TextFilter, useFilter } from '../ui/filters';
import { Field, Select, TextArea } from '../ui/form';
import { Page } from '../ui/page';
import { typedJson } from '../ui/payload';
import { PagedTable } from '../ui/table';
import { Badge, durationBetween, ShortId, When } from '../ui/text';
import { BulkButtons } from './bulk-buttons';
import { STATUS_CHOICES } from './statuses';
import { TagLinks } from './tag-links';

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
        <SelectFilter name="environment" label="Environment" choices={useEnvironmentChoices()} />
        <SelectFilter name="status" label="Status" choices={STATUS_CHOICES} />
        <SelectFilter name="waitingFor" label="Waiting for" choices={[['', 'Waiting or not'], ...WAITS]} />
        <SelectFilter name="errorCode" label="Error" choices={[['', 'Any error'], ...runErrorCodes]} />
        <SelectFilter name="retried" label="Retried" choices={RETRIED} />
        <TextFilter name="workflow" label="Workflow" />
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
          {
            title: 'Run',
            cell: ({ id }) => (
              <Link href={`/runs/${id}`}>
                <ShortId of={id} />
              </Link>
            ),
          },
          { title: 'Workflow', cell: ({ workflow }) => <span className="clipped short">{workflow}</span> },
          { title: 'Environment', kind: 'extra', cell: ({ environment }) => environment },
          { title: 'Status', cell: ({ status }) => <Badge of={status} /> },
          { title: 'Tags', kind: 'extra', cell: ({ tags }) => <TagLinks tags={tags} /> },
          {
            title: 'Detail',
            kind: 'wide extra',
            cell: ({ error, waitingFor, retriedBy }) => (
              <span className="muted clipped">
                {retriedBy && 'Retried. '}
                {error?.message ?? (waitingFor && `waiting for ${formatWaitingFor(waitingFor)}`)}
              </span>
            ),
          },
          { title: 'Took', kind: 'extra', cell: ({ createdAt, endedAt }) => durationBetween(createdAt, endedAt) },
          { title: 'Created', kind: 'extra', cell: ({ createdAt }) => <When at={createdAt} /> },
        ]}
      />
    </Page>
  );
}

function StartRun(): ReactNode {
  const { projectId } = useProject();
  const [, navigate] = useLocation();
  const ready = (useEnvironments().data ?? []).filter(
    ({ status, hosting }) => status !== 'not_deployed' || hosting !== 'managed',
  );
  if (ready.length === 0) return null;
  return (
    <FormButton
      label="Start a run"
      title="Start a run"
      look="primary"
      send={(typed) => {
        const startAt = typed.optional('startAt');
        const body = {
          workflow: typed.text('workflow'),
          input: typedJson(typed.optional('input'), 'The input'),
          tags: typed
            .optional('tags')
            ?.split(',')
            .map((tag) => tag.trim())
            .filter(Boolean),
          concurrencyKey: typed.optional('concurrencyKey'),
          startAt: startAt && new Date(startAt).toISOString(),
        };
        return client.call('submitRun', { projectId, environment: typed.text('environment'), body });
      }}
      onDone={({ id }) => navigate(`/runs/${id}`)}
    >
      <Select label="Environment" name="environment" choices={ready.map(({ name }) => name)} />
      <Field label="Workflow" name="workflow" />
      <TextArea label="Input" name="input" hint="JSON, or nothing." />
      <Field label="Tags" name="tags" required={false} hint="Up to 10, with commas between them." />
      <Field
        label="Concurrency key"
        name="concurrencyKey"
        required={false}
        hint="Runs with equal keys share the workflow’s limit."
      />
      <Field
        label="Start at"
        name="startAt"
        type="datetime-local"
        required={false}
        hint="In your time zone. Leave it empty to start now."
      />
    </FormButton>
  );
}
