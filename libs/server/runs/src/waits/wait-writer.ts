import { type AttemptWrite, MAX_WAIT_MS, type StepRecord } from '@berthage/contracts';
import { Database, Problem } from '@berthage/platform';
import type { WorkerRecord } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { Children } from '../children/children.service';
import { attemptToken, parseAttemptToken } from '../execution/attempt-token';
import { type CommittedWrite, commitLocked } from '../lifecycle/run-writer';
import { pauseRuns } from '../lifecycle/wake.store';
import { Outcomes } from './outcomes.service';
import { lockRunsOfWriters, type NewWait, storeWaits, type WritingRun } from './waits.store';

const beginsWait = ({ status }: StepRecord): boolean => status === 'waiting';

/** Whether the write begins a wait, or leaves the worker to wait. */
export function involvesWaits({ steps, end }: AttemptWrite): boolean {
  return end?.outcome === 'waiting' || steps.some(beginsWait);
}

/**
 * Commits the writes that involve waits, in one transaction for a request and under their runs' locks. The other writes
 * keep to the hot path, which so pays nothing for waits.
 */
@Injectable()
export class WaitWriter {
  constructor(
    private readonly database: Database,
    private readonly children: Children,
    private readonly outcomes: Outcomes,
  ) {}

  /** Commits the writes, and gives their results by token. A stale write is left out. */
  async commit(worker: WorkerRecord, writes: readonly AttemptWrite[]): Promise<Map<string, CommittedWrite>> {
    const byToken = new Map(writes.map((write) => [write.token, write]));
    if (byToken.size < writes.length) throw Problem.invalid({ field: 'writes', message: 'names an attempt twice' });
    const childCount = writes.flatMap(wantedWaits).filter(({ kind }) => kind === 'child').length;
    const destination = childCount === 0 ? undefined : await this.children.destinationFor(worker, childCount);

    return this.database.transaction(
      async (tx) => {
        const writers = writes.map(({ token }) => ({ ...parseAttemptToken(token), workerId: worker.id }));
        const held = (await lockRunsOfWriters(tx, writers)).flatMap((run) => {
          const write = byToken.get(attemptToken({ runId: run.id, attempt: run.attempt }));
          return write ? { run, write } : [];
        });

        const calls = held.flatMap(({ run, write }) =>
          run.status === 'running' ? wantedWaits(write).map((step) => ({ run, step })) : [],
        );
        const childCalls = calls.filter(({ step }) => step.kind === 'child');
        await storeWaits(tx, [
          ...calls.filter(({ step }) => step.kind !== 'child').map(({ run, step }) => timedWait(run, step)),
          ...(destination ? await this.children.start(tx, destination, childCalls) : []),
        ]);

        const rest = held.map(({ write }) => ({ ...write, steps: write.steps.filter((step) => !beginsWait(step)) }));
        const committed = await commitLocked(tx, worker, rest);
        await pauseRuns(
          tx,
          held.flatMap(({ run, write: { token, end } }) =>
            end?.outcome === 'waiting' && committed.get(token)?.plan.status === 'waiting'
              ? { id: run.id, replayMs: end.replayMs }
              : [],
          ),
        );
        await this.outcomes.decide(
          tx,
          held.map(({ run }) => run.id),
        );
        return committed;
      },
      { owner: worker.environmentId },
    );
  }
}

/** A workflow that has ended waits for nothing more, but its detached children are still started. */
function wantedWaits({ steps, end }: AttemptWrite): StepRecord[] {
  const hasEnded = end?.outcome === 'completed' || end?.outcome === 'failed';
  return steps.filter((step) => beginsWait(step) && (!hasEnded || step.child?.detached));
}

/** A retry delay has no outcome: at its deadline the step is only due again. */
function timedWait({ id: runId, attempt }: WritingRun, step: StepRecord): NewWait {
  const wait = { ...step, runId, attempt, waitMs: step.waitMs ?? MAX_WAIT_MS, result: undefined };
  if (step.kind === 'sleep') return { ...wait, outcome: 'completed' };
  if (step.kind !== 'signal') return wait;
  const error = { name: 'WaitTimeoutError', message: `The signal ${step.name} did not come in time.` };
  return { ...wait, outcome: 'failed', result: JSON.stringify(error) };
}
