import {
  type BulkAction,
  type BulkActionKind,
  type BulkPreview,
  describeBulkPreview,
  describeBulkProgress,
  type RunSelection,
} from '@berthage/contracts';
import type { ReactNode } from 'react';
import { client } from '../api/client';
import { useApi, useReading } from '../api/hooks';
import { failureOf, lastKnown } from '../api/reading';
import { RunLink } from '../incidents/run-link';
import { ActionButton } from '../ui/action-button';
import { DialogButton, FormInDialog, Outcome } from '../ui/dialog';
import { Loaded } from '../ui/loaded';
import { ErrorNotice, Notice } from '../ui/notice';
import { Table } from '../ui/table';
import { RetryFields, retryOptionsOf } from './run-actions';

const PROGRESS_EVERY_MS = 1000;
const VERBS = { retry: 'Retry', cancel: 'Cancel' };
const OPERATIONS = { retry: 'retryRuns', cancel: 'cancelRuns' } as const;

interface Selected {
  projectId: string;
  filter: RunSelection;
}

/** They act on all the runs that match the list's filters, on every page of it. */
export function BulkButtons(selected: Selected): ReactNode {
  return (['retry', 'cancel'] as const).map((action) => (
    <DialogButton key={action} label={`${VERBS[action]} matching`} title={`${VERBS[action]} the runs that match`}>
      {(close) => <BulkDialog {...selected} action={action} close={close} />}
    </DialogButton>
  ));
}

function BulkDialog(props: Selected & { action: BulkActionKind; close: () => void }): ReactNode {
  const { projectId, filter, action, close } = props;
  const operation = OPERATIONS[action];
  const query = useReading(
    [operation, projectId, filter],
    async () => (await client.call(operation, { projectId, query: { ...filter, dryRun: true } })) as BulkPreview,
    // It is read once each time that the dialog opens, so that what is confirmed is what was shown.
    { isSnapshot: true },
  );
  return (
    <Loaded query={query}>
      {(preview) =>
        preview.total === 0 && !preview.isCapped ? (
          <Outcome close={close}>
            <p>{describeBulkPreview(preview)}</p>
          </Outcome>
        ) : (
          <FormInDialog
            submit={`${VERBS[action]} runs`}
            isDangerous={action === 'cancel'}
            close={close}
            send={async (typed, api) => {
              const request = { projectId, query: { ...filter, to: preview.to } };
              return (await (action === 'retry'
                ? api.call('retryRuns', { ...request, body: retryOptionsOf(typed) })
                : api.call('cancelRuns', request))) as BulkAction;
            }}
            after={(started) => <BulkProgress started={started} />}
          >
            <p>{describeBulkPreview(preview)}</p>
            <Table
              label="Runs by workflow"
              items={preview.workflows}
              keyOf={({ environment, workflow }) => `${environment} ${workflow}`}
              empty="None of those."
              columns={[
                { title: 'Environment', cell: ({ environment }) => environment },
                { title: 'Workflow', cell: ({ workflow }) => <span className="clipped short">{workflow}</span> },
                { title: 'Runs', cell: ({ count }) => count.toLocaleString('en-US') },
              ]}
            />
            {action === 'retry' ? <RetryFields /> : <p>Their children are cancelled too. Nothing is undone.</p>}
          </FormInDialog>
        )
      }
    </Loaded>
  );
}

function BulkProgress({ started }: { started: BulkAction }): ReactNode {
  const request = { projectId: started.projectId, bulkActionId: started.id };
  const query = useApi('getBulkAction', request, { everyMs: PROGRESS_EVERY_MS });
  const bulk = lastKnown(query) ?? started;
  const tones = { running: 'plain', completed: bulk.skippedCount > 0 ? 'warn' : 'good', stopped: 'warn' } as const;
  return (
    <>
      <Notice tone={tones[bulk.status]}>
        {describeBulkProgress(bulk)} {bulk.message}
      </Notice>
      {bulk.skipped.map(({ runId, reason }) => (
        <p key={runId}>
          <RunLink id={runId} /> {reason}
        </p>
      ))}
      <ErrorNotice error={failureOf(query) ?? null} />
      {bulk.status === 'running' && (
        <div className="row apart">
          <span className="muted">It goes on if you close this.</span>
          <ActionButton label="Stop" send={(api) => api.call('stopBulkAction', request)} />
        </div>
      )}
    </>
  );
}
