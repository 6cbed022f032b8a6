import type { RunSummary } from '@berthage/contracts';
import { Batcher, HotPath, type Statement } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Results } from '../results/results.service';
import { toStepSummary } from '../results/steps.service';
import type { EventCursor, JournalEntry, ProgressPage } from './event-cursor';
import {
  FIND_CURSORS_BEHIND,
  type OutputPage,
  type ProgressRow,
  READ_MORE_OPEN_STEPS,
  READ_OUTPUT,
  READ_PROGRESS,
  type StepInJson,
  STEPS_PER_PAGE,
} from './events.store';

/** A page is of unknown size until it is read, so it counts as this much toward a batch. */
const ASSUMED_BYTES = { output: 32 * 1024, progress: 128 * 1024, backlog: 1024 * 1024 };

/** Reads for all the followers of a process, with one statement of each kind in flight. Equal cursors share a row. */
@Injectable()
export class EventReader {
  private readonly outputs = this.batched(READ_OUTPUT);
  private readonly progresses = this.batched(READ_PROGRESS);
  /** Followers that are far behind queue apart, so that they do not delay those that are up to date. */
  private readonly backlogs = this.batched(READ_PROGRESS);
  private readonly openSteps = this.batched(READ_MORE_OPEN_STEPS);

  constructor(
    private readonly hotPath: HotPath,
    private readonly results: Results,
  ) {}

  async output(runId: string, { offset }: EventCursor): Promise<OutputPage> {
    return (await this.outputs.add({ runId, offset }, ASSUMED_BYTES.output)) ?? { pieces: [], nextPosition: null };
  }

  /** Undefined if the run has gone. */
  async progress(runId: string, cursor: EventCursor, isBehind: boolean): Promise<ProgressPage | undefined> {
    const place = { runId, offset: cursor.offset, position: cursor.position };
    const row = await (isBehind
      ? this.backlogs.add(place, ASSUMED_BYTES.backlog)
      : this.progresses.add(place, ASSUMED_BYTES.progress));
    return row && this.toPage(row);
  }

  async moreOpenSteps(run: RunSummary, afterIndex: number): Promise<Pick<ProgressPage, 'open' | 'moreOpenAfter'>> {
    const row = await this.openSteps.add({ runId: run.id, afterIndex }, ASSUMED_BYTES.backlog);
    return openPage(row?.open ?? [], run);
  }

  async findBehind<Follower extends { runId: string; cursor: EventCursor }>(
    followers: Follower[],
  ): Promise<Follower[]> {
    const cursors = followers.map(({ runId, cursor: { offset, version } }, at) => ({ at, runId, offset, version }));
    const rows = await this.hotPath.run(FIND_CURSORS_BEHIND, { cursors: JSON.stringify(cursors) });
    return rows.flatMap(({ at }) => followers[at] ?? []);
  }

  private toPage(row: ProgressRow): ProgressPage {
    const { version, pieces, nextPosition, settled } = row;
    const run = this.results.toSummary(row);
    return {
      run,
      version,
      pieces,
      nextPosition,
      settled: settled.map((step) => toEntry(step, run)),
      hasMoreSettled: settled.length === STEPS_PER_PAGE,
      ...openPage(row.open, run),
    };
  }

  private batched<Row extends { at: number }>(
    statement: Statement<{ cursors: string }, Row>,
  ): Batcher<object, Row | undefined> {
    return new Batcher(async (cursors) => {
      const distinct = new Map<string, { at: number }>();
      const places = cursors.map((cursor) => {
        const key = Object.values(cursor).join();
        const numbered = distinct.get(key) ?? { ...cursor, at: distinct.size };
        distinct.set(key, numbered);
        return numbered.at;
      });
      const rows = await this.hotPath.run(statement, { cursors: JSON.stringify([...distinct.values()]) });
      const byPlace = new Map(rows.map((row) => [row.at, row]));
      return places.map((at) => byPlace.get(at));
    });
  }
}

function openPage(steps: StepInJson[], run: RunSummary): Pick<ProgressPage, 'open' | 'moreOpenAfter'> {
  return { open: steps.map((step) => toEntry(step, run)), moreOpenAfter: steps[STEPS_PER_PAGE - 1]?.index };
}

function toEntry(step: StepInJson, run: RunSummary): JournalEntry {
  const dateOf = (time: string | null): Date | null => (time === null ? null : new Date(time));
  const times = { dueAt: dateOf(step.dueAt), startedAt: new Date(step.startedAt), endedAt: dateOf(step.endedAt) };
  return {
    index: step.index,
    position: step.position ?? step.calledAfter,
    json: JSON.stringify(toStepSummary({ ...step, ...times }, run.endedAt !== null)),
  };
}
