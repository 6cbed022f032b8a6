import { countOf, type FixProgress, type FixReport, type Incident } from '@berthage/contracts';
import { type ReactNode, useState } from 'react';
import { Link } from 'wouter';
import { useAll, useApi } from '../api/hooks';
import { lastKnown } from '../api/reading';
import { SetupPreview } from '../sizes/size-preview';
import { Check, Select } from '../ui/form';
import { Loaded } from '../ui/loaded';
import { Notice } from '../ui/notice';
import { PreviewedForm } from '../ui/previewed-form';
import { Badge, Sentence, ShortId } from '../ui/text';
import { RunLink } from './run-link';

const RETRIES_SHOWN = 20;

export function FixDialog({ incident, close }: { incident: Incident; close: () => void }): ReactNode {
  const { id: incidentId } = incident;
  const [size, setSize] = useState('');
  const [repeatUnknown, setRepeatUnknown] = useState(false);
  const body = { size: size || undefined, repeatUnknown };
  const sizes = lastKnown(useAll('listSizes', {}, { everyMs: false })) ?? [];
  return (
    <PreviewedForm
      previewKey={['fixIncident', incidentId, body]}
      send={(api, mode) => api.send('fixIncident', { incidentId, body, ...mode })}
      submit="Apply the fix"
      close={close}
      preview={(report) => <FixPreview report={report} />}
      after={({ progress, change, runIds }) =>
        progress?.status === 'completed' && change === null && runIds.length === 0 ? (
          <Notice tone="plain">No setting was changed, and no further run was retried.</Notice>
        ) : (
          progress && <FollowedFix incidentId={incidentId} first={progress} />
        )
      }
    >
      {incident.unknownCalls.length > 0 && (
        <Check
          name="repeatUnknown"
          label="Repeat calls of unknown outcome"
          hint="They may already have taken effect. Each keeps its idempotency key."
          checked={repeatUnknown}
          onChange={(event) => setRepeatUnknown(event.target.checked)}
        />
      )}
      {incident.remedy !== null && (
        <Select
          label="Size"
          value={size}
          onChange={(event) => setSize(event.target.value)}
          choices={[
            ['', 'As the fix has it'],
            ...sizes.filter(({ offered }) => offered).map(({ name, label }) => [name, label] as const),
          ]}
        />
      )}
    </PreviewedForm>
  );
}

function FixPreview({ report }: { report: FixReport }): ReactNode {
  const { summary, change, waitsForRollout, runIds, unknownCalls, skipped } = report;
  const repeated = unknownCalls.filter(({ runId }) => runIds.includes(runId));
  return (
    <>
      <p>
        <strong>
          <Sentence>{summary}</Sentence>
        </strong>
      </p>
      {change && <SetupPreview report={change} />}
      <p>
        {runIds.length === 0
          ? 'No run will be retried.'
          : `${countOf(runIds.length, 'failed run')} will go on from the finished steps${waitsForRollout ? ', once the rollout has ended' : ''}.`}
      </p>
      {repeated.length > 0 && (
        <Notice tone="warn">
          {repeated.map(({ runId, stepId, name }) => (
            <p key={`${runId} ${stepId}`}>
              <ShortId of={runId} /> will call {name} again.
            </p>
          ))}
        </Notice>
      )}
      <Skipped skipped={skipped} />
    </>
  );
}

function FollowedFix({ incidentId, first }: { incidentId: string; first: FixProgress }): ReactNode {
  const query = useApi('getIncident', { incidentId }, { everyMs: 1000 });
  // The page may still hold the incident as it was before this request.
  return (
    <Loaded query={query}>
      {({ fix }) => <FixStatus fix={fix && fix.requestedAt >= first.requestedAt ? fix : first} />}
    </Loaded>
  );
}

export function FixStatus({ fix }: { fix: FixProgress }): ReactNode {
  const { status, deploymentId, error, retries, skipped } = fix;
  const retried = countOf(retries.length, 'retried run');
  const words: Record<FixProgress['status'], string> = {
    rolling_out: 'Waiting for the rollout. The server retries the runs afterwards, even if you close this page.',
    retrying: `The fix is applied. Waiting for ${retried}.`,
    completed: retries.length > 0 ? `The fix is applied, and ${retried} completed.` : 'The fix is applied.',
    failed: `The fix failed. ${error ?? ''}`,
  };
  return (
    <>
      <Notice tone={status === 'failed' ? 'bad' : status === 'completed' ? 'good' : 'plain'}>
        <p>{words[status]}</p>
        <div className="row">
          {deploymentId && <Link href={`/deployments/${deploymentId}`}>See the rollout</Link>}
          {retries.slice(0, RETRIES_SHOWN).map(({ id, status }) => (
            <span key={id} className="whole">
              <RunLink id={id} /> <Badge of={status} />
            </span>
          ))}
          {retries.length > RETRIES_SHOWN && <span>and {retries.length - RETRIES_SHOWN} more</span>}
        </div>
      </Notice>
      <Skipped skipped={skipped} />
    </>
  );
}

function Skipped({ skipped }: Pick<FixProgress, 'skipped'>): ReactNode {
  return (
    skipped.length > 0 && (
      <Notice tone="warn">
        {skipped.map(({ runId, reason }) => (
          <p key={runId}>
            <ShortId of={runId} /> is not retried. {reason}
          </p>
        ))}
      </Notice>
    )
  );
}
