import {
  type Attempt,
  endOfAttempt,
  formatHeld,
  type ListedStep,
  type StepKind,
  type StepSummary,
} from '@berthage/contracts';
import type { CSSProperties, DOMAttributes, ReactNode } from 'react';
import { Link } from 'wouter';
import { useApi } from '../api/hooks';
import { lastKnown } from '../api/reading';
import { percent, type Range } from '../charts/zoom';
import { WorkerSize } from '../memory/worker-size';
import { useProject } from '../project/context';
import { DialogButton } from '../ui/dialog';
import { Icon, type IconName } from '../ui/icon';
import { Loaded } from '../ui/loaded';
import { Badge, durationBetween, ShortId, When } from '../ui/text';
import { useRefreshOnChange } from './refresh-on-change';
import { isOpenSignal, SignalButton } from './signals';
import { policyOf, StepDetails } from './step-details';
import { historyOf } from './step-history';
import { previewsOf } from './step-previews';

const STEPS_OF_A_CHILD = 20;

const ICONS: Record<StepKind, IconName> = {
  step: 'dot',
  tool: 'bolt',
  sleep: 'clock',
  signal: 'send',
  child: 'branch',
};

/** What all rows of a waterfall share. */
export interface Lanes {
  timeOf: (row: Attempt | ListedStep) => Range;
  /** How far across a lane a time is. It is below 0 or above 1 for a time that the zoom has put out of sight. */
  shareAt: (time: number) => number;
  handlers: DOMAttributes<HTMLElement>;
  /** The children whose steps are shown. */
  opened: ReadonlySet<string>;
  toggle: (childRunId: string) => void;
}

export function AttemptRow({ attempt, lanes }: { attempt: Attempt; lanes: Lanes }): ReactNode {
  const { number, size, ownMemoryMib, peakMemoryMib, runsOnWorker, charged } = attempt;
  const facts = [
    ownMemoryMib !== null && `own memory ${formatHeld(ownMemoryMib)}`,
    peakMemoryMib !== null && `worker’s peak ${formatHeld(peakMemoryMib)}`,
    runsOnWorker !== null && (runsOnWorker > 1 ? `shared by ${runsOnWorker}` : 'alone'),
    charged && 'charged',
  ];
  return (
    <tr className="attempt">
      <td>
        <strong>Attempt {number}</strong>{' '}
        {size && (
          <span className="muted">
            on <WorkerSize of={attempt} />
          </span>
        )}
        <small>{facts.filter(Boolean).join(', ')}</small>
      </td>
      <Outcome row={attempt} status={endOfAttempt(attempt)} kind="attempt" lanes={lanes} />
    </tr>
  );
}

interface StepProps {
  runId: string;
  step: ListedStep;
  preview: string | undefined;
  /** How many the step's run has had. */
  attempts: number;
  depth: number;
  lanes: Lanes;
}

/** A step's row, and below it those of its child if that is opened. */
export function StepRows({ runId, step, preview, attempts, depth, lanes }: StepProps): ReactNode {
  const { can } = useProject();
  const { id, kind, name, status, childRunId } = step;
  const isOpen = childRunId !== null && lanes.opened.has(childRunId);
  const history = historyOf(step, attempts);
  // Every step before a wait is replayed, so that alone gets an icon and not a line.
  const isOnlyReplayed = history.startsWith('replayed');
  return (
    <>
      <tr data-step={depth === 0 ? id : undefined} style={indent(depth)}>
        <td>
          <div className="step">
            <span className="number">{id}</span>
            {childRunId === null ? (
              <span className="kind" role="img" aria-label={policyOf(step)} title={policyOf(step)}>
                <Icon of={ICONS[kind]} />
              </span>
            ) : (
              <button
                type="button"
                className="kind"
                aria-label={`Steps of the child ${name}, step ${id}`}
                aria-expanded={isOpen}
                onClick={() => lanes.toggle(childRunId)}
              >
                <Icon of={isOpen ? 'down' : 'right'} />
              </button>
            )}
            <DialogButton label={name} title={`Step ${id}: ${name}`} look="quiet">
              {(close) => <StepDetails runId={runId} stepId={id} history={history} close={close} />}
            </DialogButton>
            {isOnlyReplayed && (
              <span className="kind" title={history}>
                <Icon of="replay" />
                <span className="unseen">{history}</span>
              </span>
            )}
            {childRunId !== null && (
              <Link href={`/runs/${childRunId}`}>
                <ShortId of={childRunId} />
              </Link>
            )}
            {preview && (
              <code className="preview" title={preview}>
                {preview}
              </code>
            )}
            {isOpenSignal(step) && can('run') && <SignalButton runId={runId} step={step} />}
          </div>
          <Note step={step} history={isOnlyReplayed ? '' : history} />
        </td>
        <Outcome row={step} status={status} kind={kind} lanes={lanes} />
      </tr>
      {isOpen && <ChildRows runId={childRunId} parentStep={step} depth={depth + 1} lanes={lanes} />}
    </>
  );
}

const indent = (depth: number): CSSProperties => ({ '--depth': depth }) as CSSProperties;

function Note({ step, history }: { step: StepSummary; history: string }): ReactNode {
  const { kind, status, wakeAt } = step;
  const isWaiting = status === 'waiting' && wakeAt !== null;
  if (history === '' && !isWaiting) return null;
  return (
    <small className={status === 'held' || status === 'unknown_outcome' ? 'note in-doubt' : 'note'}>
      {isWaiting && (
        <>
          {kind === 'signal' ? 'times out' : kind === 'sleep' ? 'ends' : 'next try'} <When at={wakeAt} />{' '}
        </>
      )}
      {history}
    </small>
  );
}

function ChildRows({
  runId,
  parentStep,
  depth,
  lanes,
}: Pick<StepProps, 'runId' | 'depth' | 'lanes'> & { parentStep: StepSummary }): ReactNode {
  // A detached child outlives its step, so this goes on asking, though more slowly.
  const reading = useApi(
    'listSteps',
    { runId, query: { previews: true, limit: STEPS_OF_A_CHILD } },
    { everyMs: parentStep.endedAt === null ? 1000 : 10_000 },
  );
  useRefreshOnChange(parentStep.status, reading.refresh);
  const { items = [], nextCursor } = lastKnown(reading) ?? {};
  const previews = previewsOf(items);
  return (
    <>
      {items.map((step) => (
        <StepRows
          key={step.id}
          runId={runId}
          step={step}
          preview={previews.get(step.id)}
          attempts={step.attempt}
          depth={depth}
          lanes={lanes}
        />
      ))}
      {(reading.state !== 'fresh' || items.length === 0 || nextCursor !== null) && (
        <tr className="more" style={indent(depth)}>
          <td colSpan={4}>
            <Loaded query={reading} isInline>
              {() =>
                items.length === 0 ? (
                  <span className="muted">It has taken no step.</span>
                ) : (
                  <Link href={`/runs/${runId}`}>All its steps</Link>
                )
              }
            </Loaded>
          </td>
        </tr>
      )}
    </>
  );
}

interface OutcomeProps {
  row: Attempt | ListedStep;
  status: string;
  kind: StepKind | 'attempt';
  lanes: Lanes;
}

/** The cells that attempts and steps have in common. */
function Outcome({ row, status, kind, lanes: { timeOf, shareAt, handlers } }: OutcomeProps): ReactNode {
  const [from, to] = [shareAt(timeOf(row).from), shareAt(timeOf(row).to)];
  const isKept = 'attempt' in row && row.attempt === 0;
  const [left, right] = [Math.max(0, from), Math.min(1, to)];
  return (
    <>
      <td className="status">
        <Badge of={status} />
      </td>
      <td className="took">{durationBetween(row.startedAt, row.endedAt)}</td>
      <td className="lane" {...handlers}>
        {!isKept && to >= 0 && from <= 1 && (
          <span
            className="span"
            data-kind={kind}
            data-status={status}
            style={{ left: `min(${percent(left)}, 100% - 3px)`, width: percent(right - left) }}
          />
        )}
      </td>
    </>
  );
}
