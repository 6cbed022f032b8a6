import { type AttemptWrite, countOf, formatBytes, type Notice } from '@berthage/contracts';
import { Batcher, Database, HotPath, isUniqueViolation, Jobs, Problem, Settings, Wakeups } from '@berthage/platform';
import type { WorkerRecord } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { Endings } from '../endings.service';
import { endRun } from '../endings.store';
import { checkWorkerPayload } from '../payload';
import { type Completion, Completions } from '../results/completions';
import { runError } from '../run-error';
import { attemptToken, parseAttemptToken } from './attempt-token';
import { clearSuspect, isolate, RECORD, rememberSize, type WriteRow, type Written } from './record.store';

/** So many writes do not wait for the statement before them. */
const WORTH_A_STATEMENT = 16;

/** Commits what workers report, and tells them which attempts to hand over or drop. */
@Injectable()
export class Recorder {
  private readonly writes = new Batcher<WriteRow, Written | undefined>((rows) => this.commit(rows), WORTH_A_STATEMENT);

  constructor(
    private readonly database: Database,
    private readonly hotPath: HotPath,
    private readonly endings: Endings,
    private readonly completions: Completions,
    private readonly wakeups: Wakeups,
    private readonly jobs: Jobs,
    private readonly settings: Settings,
  ) {}

  async record(worker: WorkerRecord, writes: readonly AttemptWrite[]): Promise<Notice[]> {
    const checked = writes.map((write) => ({ row: toRow(worker.id, write), bytes: this.checkPayloads(write) }));
    const notices = await Promise.all(
      checked.map(async ({ row, bytes }) => this.followUp(worker, row, await this.writes.add(row, bytes))),
    ).catch((error: unknown) => {
      throw isUniqueViolation(error)
        ? Problem.invalid({ field: 'position', message: 'is taken by another step of the run' })
        : error;
    });
    return notices.filter((notice) => notice !== undefined);
  }

  private checkPayloads({ steps, end }: AttemptWrite): number {
    if (steps.length > 1 && new Set(steps.map(({ index }) => index)).size < steps.length) {
      throw Problem.invalid({ field: 'steps', message: 'names a step twice' });
    }
    const check = (field: string, json: string | undefined): number => checkWorkerPayload(field, json, this.settings);
    const outputBytes = end?.outcome === 'completed' ? check('output', end.output) : 0;
    return steps.reduce(
      (bytes, { input, result }) => bytes + check('input', input) + check('result', result),
      outputBytes,
    );
  }

  /** A late copy of a request can share a batch with a newer one. They go in separate statements, in order. */
  private async commit(rows: WriteRow[]): Promise<(Written | undefined)[]> {
    const seen = new Set<string>();
    const firstRepeat = rows.findIndex(({ runId }) => seen.size === seen.add(runId).size);
    if (firstRepeat !== -1)
      return [...(await this.commit(rows.slice(0, firstRepeat))), ...(await this.commit(rows.slice(firstRepeat)))];

    const workerIds = [...new Set(rows.map(({ workerId }) => workerId))];
    const written = new Map(
      (await this.hotPath.run(RECORD, { writes: JSON.stringify(rows), workerIds })).map((row) => [row.runId, row]),
    );
    return rows.map(({ runId }) => written.get(runId));
  }

  /** What only a few runs need is kept out of the batch. Each of these steps is safe to lose or to repeat. */
  private async followUp(worker: WorkerRecord, row: WriteRow, run: Written | undefined): Promise<Notice | undefined> {
    const notice = (code: Notice['code']): Notice => ({
      token: attemptToken(row),
      code,
      declined: run?.declined ?? [],
    });
    if (run === undefined) return notice('STALE_ATTEMPT');
    const db = this.database.queries;

    if (row.outcome !== undefined) {
      if (run.status === 'completed' && run.foundItsSize) await rememberSize(db, run.runId);
      const { span } = run;
      if (run.status === 'completed' && row.attempt === 1 && span)
        this.completions.offer(run.runId, () => completionOf(worker, row, run, span));
      this.wakeups.wake(run.status === 'queued' ? `queue:${run.environmentId}` : `run:${run.runId}`);
      if (run.status === 'queued' || run.workerIsForOneRun)
        this.jobs.enqueue('reconcile-environment', run.environmentId);
      return undefined;
    }
    if (run.status !== 'running') return notice('CANCEL');

    const excess = this.journalExcess(run);
    if (excess !== undefined) {
      const message = `The run's journal has passed the limit of ${excess}. Keep large results outside it, or split the work into several runs.`;
      this.endings.announce(db, await endRun(db, run.runId, runError('JOURNAL_TOO_LARGE', message)));
      return notice('CANCEL');
    }
    if (run.declined !== null) {
      if (run.workerIsReady) await isolate(db, row);
      return notice('HAND_OVER');
    }
    const moves = run.suspect && run.settledAStep && (await clearSuspect(db, row));
    return moves || run.misplaced || !run.workerIsReady ? notice('HAND_OVER') : undefined;
  }

  private journalExcess({ journalBytes, stepCount }: Written): string | undefined {
    const { maxJournalBytes, maxJournalSteps } = this.settings;
    if (journalBytes > maxJournalBytes) return formatBytes(maxJournalBytes);
    return stepCount > maxJournalSteps ? countOf(maxJournalSteps, 'step') : undefined;
  }
}

function toRow(workerId: string, { token, steps, end }: AttemptWrite): WriteRow {
  const { runId, attempt } = parseAttemptToken(token);
  const row = { runId, attempt, workerId, steps, holds: steps.some(({ status }) => status === 'held') };
  if (end?.outcome !== 'failed') return Object.assign(row, end);
  const { code, message, stack = null, ...rest } = end;
  const error = runError(code, message, { stack, stepId: end.stepIndex?.toString() ?? null });
  return { ...row, ...rest, errorCode: code, error: JSON.stringify(error) };
}

function completionOf(worker: WorkerRecord, row: WriteRow, run: Written, [start, end]: [number, number]): Completion {
  const endedAt = new Date(Math.round(end));
  const attempt = {
    number: row.attempt,
    workerId: worker.id,
    artifactId: worker.artifactId,
    size: worker.size,
    startedAt: new Date(Math.round(start)).toISOString(),
    endedAt: endedAt.toISOString(),
    endReason: 'finished' as const,
    charged: false,
    peakMemoryMib: row.peakMemoryMib ?? null,
    runsOnWorker: row.runsOnWorker ?? null,
    cpuMs: row.cpuMs ?? null,
    throttledMs: row.throttledMs ?? null,
  };
  const { status, stepCount, journalBytes } = run;
  return {
    status,
    waitingFor: null,
    output: row.output ?? null,
    stepCount,
    journalBytes,
    endedAt,
    attempts: [attempt],
  };
}
