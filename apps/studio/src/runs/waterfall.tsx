import type { Attempt, ListedStep, Run } from '@berthage/contracts';
import { type CSSProperties, type ReactNode, useCallback, useState } from 'react';
import { percent, type Range, shareOf, useDragToZoom, useZoom, ZoomButtons } from '../charts/zoom';
import { useNow } from '../ui/text';
import { previewsOf } from './step-previews';
import { foldIdleTime, placeOf, ticksOf } from './time-scale';
import { AttemptRow, type Lanes, StepRows } from './waterfall-rows';

const MAX_ATTEMPT_ROWS = 200;
const MAX_TICKS = 5;
/** A longer wait for a child is folded like any other, unless the child's steps are shown. */
const LONGEST_BUSY_CHILD_MS = 600_000;

interface Props {
  run: Run;
  steps: readonly ListedStep[];
  /** Which part of the run the steps are. A filter's matches are no part, and are shown without attempts. */
  part: { isFirst: boolean; isLast: boolean } | undefined;
  /** The id of the step that should be in sight at first. */
  scrollTo: string;
}

/** A run's attempts and steps in the order in which they began, each with a bar on a common axis of time. */
export function Waterfall({ run, steps, part, scrollTo }: Props): ReactNode {
  const [opened, setOpened] = useState<ReadonlySet<string>>(new Set());
  const now = useNow() + 1000;
  const [start, end] = [Date.parse(run.createdAt), run.endedAt === null ? now : Date.parse(run.endedAt)];
  const timeOf = ({ startedAt, endedAt }: Attempt | ListedStep): Range => ({
    from: Date.parse(startedAt),
    to: endedAt === null ? end : Date.parse(endedAt),
  });

  // A step that was kept from an earlier run has that run's times.
  const own = steps.filter(({ attempt }) => attempt > 0);
  const from = part?.isFirst || own.length === 0 ? start : Math.min(...own.map((step) => timeOf(step).from));
  const to = part?.isLast || own.length === 0 ? end : Math.max(...own.map((step) => timeOf(step).to));
  const whole = { from, to: Math.max(to, from + 1) };
  const lastStart = part?.isLast ? Infinity : Math.max(...own.map((step) => timeOf(step).from));
  const attempts = run.attempts.filter((one) => timeOf(one).to >= from && timeOf(one).from <= lastStart);
  const isBusyChild = (step: ListedStep): boolean =>
    step.childRunId !== null &&
    (opened.has(step.childRunId) || timeOf(step).to - timeOf(step).from < LONGEST_BUSY_CHILD_MS);
  const axis = foldIdleTime(whole, [...attempts, ...own.filter(isBusyChild)].map(timeOf));

  const zoom = useZoom({ from: 0, to: placeOf(axis, whole.to) }, 5);
  const { marked, handlers } = useDragToZoom(zoom);
  const across = (place: number): number => Math.min(1, Math.max(0, shareOf(zoom.view, place)));
  const ticks = ticksOf(axis, zoom.view, start, MAX_TICKS).filter(({ place }) => across(place) < 0.9);
  const folds = axis
    .filter(({ isFolded }) => isFolded)
    .map(({ place }) => ({ from: across(place.from), to: across(place.to) }));
  const backdrop = [
    ...(marked ? [band(marked, 'var(--marked)')] : []),
    ...ticks.map(({ place }) => line(across(place))),
    ...folds.map((fold) => band(fold, 'var(--fold)')),
  ];
  const lanes: Lanes = {
    timeOf,
    shareAt: (time) => shareOf(zoom.view, placeOf(axis, time)),
    handlers,
    opened,
    toggle: (id) => setOpened(new Set(opened.has(id) ? [...opened].filter((one) => one !== id) : [...opened, id])),
  };

  const scroll = useCallback(
    (box: HTMLElement | null) => {
      const row = box?.querySelector<HTMLElement>(`[data-step="${scrollTo}"]`);
      if (box && row) box.scrollTo(0, row.offsetTop - box.clientHeight / 2);
    },
    [scrollTo],
  );
  const previews = previewsOf(steps);
  const lastAttempt = run.attempts.at(-1)?.number ?? 0;
  return (
    <div className="waterfall" style={{ '--backdrop': backdrop.join(',') || 'none' } as CSSProperties}>
      <div ref={scroll} className="rows" role="group" aria-label="Attempts and steps" tabIndex={0}>
        <table>
          <thead>
            <tr>
              <th scope="col">Step</th>
              <th scope="col">Status</th>
              <th scope="col">Took</th>
              <th scope="col" className="lane" {...handlers}>
                <span className="unseen">Time since the run was made</span>
                {ticks.map(({ place, label }) => (
                  <span key={label} className="tick" style={{ left: percent(across(place)) }} aria-hidden>
                    {label}
                  </span>
                ))}
              </th>
            </tr>
          </thead>
          <tbody>
            {inOrder(part ? attempts.slice(-MAX_ATTEMPT_ROWS) : [], steps).map((row) =>
              'number' in row ? (
                <AttemptRow key={`attempt ${row.number}`} attempt={row} lanes={lanes} />
              ) : (
                <StepRows
                  key={row.id}
                  runId={run.id}
                  step={row}
                  preview={previews.get(row.id)}
                  attempts={lastAttempt}
                  depth={0}
                  lanes={lanes}
                />
              ),
            )}
          </tbody>
        </table>
      </div>
      <div className="row apart">
        <small>{folds.length > 0 ? 'Idle time is shaded, and not to scale.' : 'Drag across the bars to zoom.'}</small>
        <ZoomButtons zoom={zoom} />
      </div>
    </div>
  );
}

/** Each attempt goes before the first step that began in it. */
function inOrder(attempts: readonly Attempt[], steps: readonly ListedStep[]): (Attempt | ListedStep)[] {
  const left = [...attempts];
  const rows = steps.flatMap((step) => {
    const begun = left.filter(({ number, startedAt }) => number <= step.attempt && startedAt <= step.startedAt).length;
    return [...left.splice(0, begun), step];
  });
  return [...rows, ...left];
}

const band = ({ from, to }: Range, colour: string): string =>
  `linear-gradient(90deg, transparent ${percent(from)}, ${colour} 0 ${percent(to)}, transparent 0)`;

const line = (share: number): string =>
  `linear-gradient(90deg, transparent ${percent(share)}, var(--line) 0 calc(${percent(share)} + 1px), transparent 0)`;
