import { formatWaitingFor, rawMembers, type Run } from '@berthage/contracts';
import { type ReactNode, useMemo } from 'react';
import { Link } from 'wouter';
import { useWithText } from '../api/hooks';
import { RunLink } from '../incidents/run-link';
import { RecordPage } from '../project/record-page';
import { Notice } from '../ui/notice';
import { Facts, Section } from '../ui/page';
import { Lines, Payload } from '../ui/payload';
import { Badge, durationBetween, Sentence, ShortId, When } from '../ui/text';
import { Children } from './children';
import { HeldCalls } from './held-calls';
import { LiveOutput } from './live-output';
import { RunActions } from './run-actions';
import { RunLogs } from './run-logs';
import { OpenSignals } from './signals';
import { TagLinks } from './tag-links';
import { Timeline } from './timeline';

export function RunPage({ runId }: { runId: string }): ReactNode {
  const query = useWithText(
    'getRun',
    { runId },
    (run) => run.endedAt !== null && run.attempts.every(({ endedAt }) => endedAt !== null),
  );
  return (
    <RecordPage
      kind="Run"
      id={runId}
      query={query}
      projectIdOf={({ body }) => body.projectId}
      head={({ body: run }) => ({
        title: run.workflow,
        beside: <Badge of={run.status} />,
        actions: <RunActions run={run} />,
      })}
    >
      {({ body, text }) => <Details run={body} text={text} />}
    </RecordPage>
  );
}

function Details({ run, text }: { run: Run; text: string }): ReactNode {
  const { environment, status, waitingFor, error, warnings, retryOf, experimentOn, createdAt, endedAt } = run;
  const raw = useMemo(() => rawMembers(text), [text]);
  return (
    <>
      {error && (
        <Notice tone="bad">
          <p>
            <strong>{error.code}</strong>{' '}
            {error.code === 'WORKFLOW_ERROR' ? error.message : <Sentence>{error.message}</Sentence>}
          </p>
          {error.stack && <Lines label="Stack">{error.stack}</Lines>}
          {error.incidentId && <Link href={`/incidents/${error.incidentId}`}>See the incident, and fix it</Link>}
        </Notice>
      )}
      {status === 'held' && <HeldCalls run={run} />}
      {warnings.map((warning) => (
        <Notice key={warning} tone="warn">
          {warning}
        </Notice>
      ))}
      <div className="card">
        <Facts
          of={{
            Environment: environment,
            Created: <When at={createdAt} />,
            Took: endedAt && durationBetween(createdAt, endedAt),
            'Waiting for': waitingFor && formatWaitingFor(waitingFor),
            [waitingFor === 'time' ? 'Wakes' : 'Wakes at the latest']: run.wakeAt && <When at={run.wakeAt} />,
            Parent: run.parentId && (
              <Link href={`/runs/${run.parentId}`}>
                <ShortId of={run.parentId} />
              </Link>
            ),
            Steps: run.stepCount.toLocaleString('en-US'),
            Schedule: run.schedule && <Link href={`/schedules?environment=${environment}`}>{run.schedule}</Link>,
            Tags: run.tags.length > 0 && <TagLinks tags={run.tags} />,
            'Concurrency key': run.concurrencyKey,
            'Retry of': retryOf && (
              <Link href={`/runs/${retryOf}`}>
                <ShortId of={retryOf} />
              </Link>
            ),
            'Retried by': run.retriedBy && <RunLink id={run.retriedBy} />,
            'Experiment on': experimentOn && (
              <Link href={`/deployments/${experimentOn}`}>
                <ShortId of={experimentOn} />
              </Link>
            ),
          }}
        />
      </div>
      {waitingFor === 'signal' && <OpenSignals run={run} />}
      <LiveOutput runId={run.id} />
      <Timeline run={run} />
      {run.childCount > 0 && <Children run={run} />}
      <div className="halves">
        <Section title="Input">
          <Payload label="Input" json={raw.get('input')} />
        </Section>
        {status === 'completed' && (
          <Section title="Output">
            <Payload label="Output" json={raw.get('output')} />
          </Section>
        )}
      </div>
      <RunLogs run={run} />
    </>
  );
}
