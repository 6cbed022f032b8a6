import { countOf, type Run, type StepFilter } from '@berthage/contracts';
import { type ReactNode, useState } from 'react';
import { useApi } from '../api/hooks';
import { lastKnown } from '../api/reading';
import { SelectFilter, TextFilter, useFilter } from '../ui/filters';
import type { Choice } from '../ui/form';
import { Empty, Loaded } from '../ui/loaded';
import { Section } from '../ui/page';
import { Pager } from '../ui/table';
import { wordsFor } from '../ui/text';
import { useRefreshOnChange } from './refresh-on-change';
import { Waterfall } from './waterfall';

/** Only one page is read and drawn, so a run of 10,000 steps opens as fast as one of 100. */
const STEPS_PER_PAGE = 100;
const FEWEST_TO_FILTER = 10;

const STATUSES: Choice[] = [
  ['', 'Any status'],
  ...['running', 'waiting', 'held', 'completed', 'failed', 'unknown_outcome', 'interrupted', 'abandoned'].map(
    (status) => [status, wordsFor(status)] as const,
  ),
];

export function Timeline({ run }: { run: Run }): ReactNode {
  const filter = { text: useFilter('step')[0], status: useFilter('stepStatus')[0] } as StepFilter;
  const isFiltered = Object.values(filter).some(Boolean);
  const attempts = run.attempts.at(-1)?.number ?? 0;
  return (
    <Section
      title="Timeline"
      lead={`${countOf(run.stepCount, 'step')} in ${countOf(attempts, 'attempt')}.`}
      actions={
        (isFiltered || run.stepCount >= FEWEST_TO_FILTER) && (
          <>
            <TextFilter name="step" label="Name, input or result" />
            <SelectFilter name="stepStatus" label="Status of steps" choices={STATUSES} />
          </>
        )
      }
    >
      <Pages key={JSON.stringify(filter)} run={run} filter={isFiltered ? filter : undefined} />
    </Section>
  );
}

const pageStartOf = (index: number): number => Math.max(0, Math.floor(index / STEPS_PER_PAGE) * STEPS_PER_PAGE);

/** A run that went wrong is opened where it did, and one that has not completed at its end. */
function openingStepOf({ error, status, stepCount }: Run): number {
  if (error?.stepId) return Number(error.stepId);
  return status === 'completed' ? 0 : stepCount - 1;
}

function Pages({ run, filter }: { run: Run; filter: StepFilter | undefined }): ReactNode {
  const { id: runId, stepCount, status } = run;
  const [opening] = useState(filter ? 0 : openingStepOf(run));
  // Where each page so far began. Without a filter, any page can be worked out, and only the last entry counts.
  const [starts, setStarts] = useState([pageStartOf(opening)]);
  const from = starts.at(-1) ?? 0;
  const query = { ...filter, previews: true, limit: STEPS_PER_PAGE, cursor: from === 0 ? undefined : String(from - 1) };
  const steps = useApi('listSteps', { runId, query }, { everyMs: run.endedAt === null && 1000 });
  useRefreshOnChange(status, steps.refresh);

  const nextCursor = lastKnown(steps)?.nextCursor ?? null;
  const pageStarts = Array.from({ length: Math.ceil(stepCount / STEPS_PER_PAGE) }, (_, page) => page * STEPS_PER_PAGE);
  const back = filter ? starts.slice(0, -1) : [from - STEPS_PER_PAGE];
  const next = filter ? [...starts, Number(nextCursor) + 1] : [from + STEPS_PER_PAGE];
  return (
    <>
      <Loaded query={steps}>
        {({ items }) =>
          items.length === 0 && (filter || run.attempts.length === 0) ? (
            <Empty>{filter ? 'No step matches.' : 'No worker has taken it yet.'}</Empty>
          ) : (
            <Waterfall
              key={from}
              run={run}
              steps={items}
              part={filter ? undefined : { isFirst: from === 0, isLast: nextCursor === null }}
              scrollTo={String(opening)}
            />
          )
        }
      </Loaded>
      <Pager onBack={from > 0 && (() => setStarts(back))} onNext={nextCursor !== null && (() => setStarts(next))}>
        {!filter && (
          <select aria-label="Page of steps" value={from} onChange={({ target }) => setStarts([Number(target.value)])}>
            {pageStarts.map((start) => (
              <option key={start} value={start}>
                Steps {start} to {Math.min(stepCount, start + STEPS_PER_PAGE) - 1}
              </option>
            ))}
          </select>
        )}
      </Pager>
    </>
  );
}
