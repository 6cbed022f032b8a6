import { endOfAttempt, formatMemory, rawMembers, type Run, type StepSummary } from '@berthage/contracts';
import { type ReactNode, useEffect, useState } from 'react';
import { Link } from 'wouter';
import { useApi, useWithText } from '../api/hooks';
import { WorkerSize } from '../memory/worker-size';
import { useProject } from '../project/context';
import { DialogButton, Outcome } from '../ui/dialog';
import { Loaded } from '../ui/loaded';
import { Facts, Section } from '../ui/page';
import { Payload } from '../ui/payload';
import { Pager, Table } from '../ui/table';
import { Badge, durationBetween, ShortId, useNow, When, wordsFor } from '../ui/text';
import { ResolveButton } from './run-actions';
import { isOpenSignal, SignalButton } from './signals';
import { historyOf } from './step-history';

const STEPS_PER_PAGE = 100;

export function Timeline({ run }: { run: Run }): ReactNode {
  return (
    <>
      <Section title="Attempts">
        <Table
          label="Attempts"
          items={run.attempts}
          keyOf={({ number }) => String(number)}
          empty="No worker has taken it yet."
          columns={[
            { title: '#', cell: ({ number }) => number },
            { title: 'Ended', cell: (attempt) => <Badge of={endOfAttempt(attempt)} /> },
            { title: 'Size', kind: 'extra', cell: (row) => <WorkerSize of={row} /> },
            { title: 'Own memory', cell: ({ ownMemoryMib }) => ownMemoryMib !== null && formatMemory(ownMemoryMib) },
            {
              title: 'Worker peak',
              kind: 'extra',
              cell: ({ peakMemoryMib }) => peakMemoryMib !== null && formatMemory(peakMemoryMib),
            },
            {
              title: 'Worker',
              kind: 'extra',
              cell: ({ runsOnWorker, charged }) =>
                runsOnWorker !== null &&
                `${runsOnWorker > 1 ? `shared by ${runsOnWorker}` : 'alone'}${charged ? ', charged' : ''}`,
            },
            { title: 'Took', cell: ({ startedAt, endedAt }) => durationBetween(startedAt, endedAt) },
            {
              title: 'When',
              kind: 'wide extra',
              cell: (attempt) => <Span run={run} of={attempt} status={endOfAttempt(attempt)} />,
            },
          ]}
        />
      </Section>
      <Section title="Steps">
        <Steps run={run} />
      </Section>
    </>
  );
}

function Steps({ run }: { run: Run }): ReactNode {
  const { id: runId, stepCount, status, attempts, error } = run;
  const { can } = useProject();
  const startOf = (index: number): number => Math.max(0, Math.floor(index / STEPS_PER_PAGE) * STEPS_PER_PAGE);
  // A run that went wrong is opened where it did.
  const [from, setFrom] = useState(
    startOf(error?.stepId ? Number(error.stepId) : status === 'completed' ? 0 : stepCount - 1),
  );
  const query = { limit: STEPS_PER_PAGE, cursor: from === 0 ? undefined : String(from - 1) };
  const steps = useApi('listSteps', { runId, query }, { everyMs: run.endedAt === null && 1000 });
  const { refresh } = steps;
  useEffect(refresh, [status, refresh]);
  return (
    <Loaded query={steps}>
      {({ items, nextCursor }) => (
        <>
          <Table
            label="Steps"
            items={items}
            keyOf={({ id }) => id}
            empty="It has taken no step."
            columns={[
              { title: '#', kind: 'extra', cell: ({ id }) => id },
              {
                title: 'Step',
                cell: (step) => (
                  <div className="step">
                    <DialogButton label={step.name} title={step.name} look="quiet">
                      {(close) => <StepDetails runId={runId} stepId={step.id} close={close} />}
                    </DialogButton>
                    <small>
                      <WaitNote step={step} /> {historyOf(step, attempts.length)}
                    </small>
                  </div>
                ),
              },
              { title: 'Kind', kind: 'extra', cell: (step) => <span className="muted">{policyOf(step)}</span> },
              { title: 'Status', cell: (step) => <Badge of={step.status} /> },
              { title: 'Took', kind: 'extra', cell: ({ startedAt, endedAt }) => durationBetween(startedAt, endedAt) },
              {
                title: 'When',
                kind: 'wide extra',
                cell: (step) => step.attempt > 0 && <Span run={run} of={step} status={step.status} />,
              },
              (status === 'held' || items.some(isOpenSignal)) &&
                can('run') && {
                  cell: (step) =>
                    isOpenSignal(step) ? (
                      <SignalButton runId={runId} step={step} />
                    ) : (
                      status === 'held' && step.status === 'held' && <ResolveButton runId={runId} step={step} />
                    ),
                },
            ]}
          />
          <Pager
            onBack={from > 0 && (() => setFrom(from - STEPS_PER_PAGE))}
            onNext={nextCursor !== null && (() => setFrom(from + STEPS_PER_PAGE))}
          >
            <span className="muted">
              {from} to {from + items.length - 1}
            </span>
            <button type="button" disabled={from === 0} onClick={() => setFrom(0)}>
              First
            </button>
            <button type="button" disabled={nextCursor === null} onClick={() => setFrom(startOf(stepCount - 1))}>
              Last
            </button>
          </Pager>
        </>
      )}
    </Loaded>
  );
}

function WaitNote({ step: { kind, status, wakeAt, childRunId } }: { step: StepSummary }): ReactNode {
  if (childRunId !== null)
    return (
      <Link href={`/runs/${childRunId}`}>
        <ShortId of={childRunId} />
      </Link>
    );
  if (status !== 'waiting' || wakeAt === null) return null;
  return (
    <>
      {kind === 'signal' ? 'times out' : kind === 'sleep' ? 'ends' : 'next try'} <When at={wakeAt} />
    </>
  );
}

function policyOf({ kind, recoveryPolicy }: StepSummary): string {
  return recoveryPolicy === null ? kind : `tool, ${wordsFor(recoveryPolicy)}`;
}

interface SpanProps {
  run: Run;
  of: { startedAt: string; endedAt: string | null };
  status: string;
}

/** Where something lies in the life of the run. */
function Span({ run, of, status }: SpanProps): ReactNode {
  const now = useNow();
  const start = Date.parse(run.createdAt);
  const end = run.endedAt === null ? now + 1000 : Date.parse(run.endedAt);
  const percent = (time: number): number =>
    Math.min(100, Math.max(0, (100 * (time - start)) / Math.max(1, end - start)));
  const [left, right] = [
    percent(Date.parse(of.startedAt)),
    percent(of.endedAt === null ? end : Date.parse(of.endedAt)),
  ];
  return (
    <div className="bar span" aria-hidden>
      <span data-status={status} style={{ marginLeft: `${Math.min(left, 99)}%`, width: `${right - left}%` }} />
    </div>
  );
}

function StepDetails({ runId, stepId, close }: { runId: string; stepId: string; close: () => void }): ReactNode {
  return (
    <Outcome close={close}>
      <Loaded query={useWithText('getStep', { runId, stepId }, ({ endedAt }) => endedAt !== null)}>
        {({ body: step, text }) => {
          const raw = rawMembers(text);
          const parts = [
            (step.kind === 'tool' || step.input !== null) && 'Input',
            step.status === 'completed' && 'Result',
            step.status === 'failed' && 'Error',
          ];
          return (
            <>
              <Facts
                of={{
                  Status: <Badge of={step.status} />,
                  Kind: policyOf(step),
                  Key: <code>{step.idempotencyKey}</code>,
                }}
              />
              {parts.map(
                (part) =>
                  part && (
                    <div key={part} className="stack tight">
                      <h3>{part}</h3>
                      <Payload label={part} json={raw.get(part.toLowerCase())} />
                    </div>
                  ),
              )}
            </>
          );
        }}
      </Loaded>
    </Outcome>
  );
}
