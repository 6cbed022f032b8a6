import { type AttemptEnd, type AttemptWrite, countOf, formatBytes, type Notice } from '@berthage/contracts';
import { Database, isUniqueViolation, Jobs, Problem, Settings, SMALL_ANSWER_BYTES, Wakeups } from '@berthage/platform';
import type { WorkerRecord } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { Learner } from '../admission/learner.service';
import { Endings } from '../endings.service';
import { abortRun } from '../lifecycle/abort.store';
import type { Applied, Journaled } from '../lifecycle/record.store';
import { type CommittedWrite, RunWriter, type WriteResult } from '../lifecycle/run-writer';
import { checkWorkerPayload } from '../payload';
import { rememberSize } from '../placement.store';
import { type Completion, Completions } from '../results/completions';
import { runError } from '../run-error';
import { Alarms } from '../waits/alarms';
import { involvesWaits, WaitWriter } from '../waits/wait-writer';
import { parseAttemptToken } from './attempt-token';

/**
 * An SDK may have numbered many steps by the time that it hears that its journal is full, and a refusal would end its worker
 * with every run on it. So only a number that no workflow reaches is refused.
 */
const REFUSED_STEP_NUMBER = 1_000_000;
/** What a step adds to a statement besides its payloads. */
const STEP_BYTES = 256;

/** Commits what workers report, and tells them which attempts to hand over or drop. */
@Injectable()
export class Recorder {
  constructor(
    private readonly database: Database,
    private readonly writer: RunWriter,
    private readonly waitWriter: WaitWriter,
    private readonly alarms: Alarms,
    private readonly endings: Endings,
    private readonly completions: Completions,
    private readonly learner: Learner,
    private readonly wakeups: Wakeups,
    private readonly jobs: Jobs,
    private readonly settings: Settings,
  ) {}

  async record(worker: WorkerRecord, writes: readonly AttemptWrite[]): Promise<Notice[]> {
    const checked = writes.map((write) => ({ write, bytes: this.checkPayloads(write) }));
    const withWaits = writes.filter(involvesWaits);
    const waits = withWaits.length === 0 ? undefined : this.waitWriter.commit(worker, withWaits);
    const notices = await Promise.all(
      checked.map(async ({ write, bytes }) =>
        this.followUp(
          worker,
          write,
          waits && involvesWaits(write)
            ? (await waits).get(write.token)
            : await this.writer.commit(worker, write, bytes),
        ),
      ),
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
    this.checkNumbers(steps);
    const check = (field: string, json: string | undefined): number => checkWorkerPayload(field, json, this.settings);
    const outputBytes = end?.outcome === 'completed' ? check('output', end.output) : 0;
    return steps.reduce(
      (bytes, { input, result }) => bytes + STEP_BYTES + check('input', input) + check('result', result),
      outputBytes,
    );
  }

  private checkNumbers(steps: AttemptWrite['steps']): void {
    const { maxJournalSteps } = this.settings;
    const refusedFrom = Math.min(Math.max(REFUSED_STEP_NUMBER, 2 * maxJournalSteps), 2 ** 30);
    const step = steps.find(({ index, position = 0 }) => Math.max(index, position) >= refusedFrom);
    if (step === undefined) return;
    throw Problem.invalid({
      field: step.index >= refusedFrom ? 'index' : 'position',
      message: `is far past the limit of ${countOf(maxJournalSteps, 'step')} in a run`,
    });
  }

  /** What follows the commit. All of it is safe to lose or to repeat. */
  private async followUp(
    worker: WorkerRecord,
    { token, end }: AttemptWrite,
    committed: CommittedWrite<WriteResult> | undefined,
  ): Promise<Notice | undefined> {
    if (committed === undefined) return { token, code: 'STALE_ATTEMPT', declined: [] };
    const { plan, applied } = committed;
    const { runId } = applied;
    const db = this.database.queries;
    this.wakeups.wake(`progress:${runId}`);

    if (end && 'workflow' in applied) {
      if (plan.endReason === 'finished') this.alarms.afterEnd(applied);
      if (applied.isUnderLimits) this.alarms.limits.ringIn(0);
      // A loop of waits or releases may make no write but those that end its attempts.
      if (plan.endReason === 'planned' && plan.status !== undefined) await this.failIfTooLarge(applied);
      const { attempt } = parseAttemptToken(token);
      if (end.ownMemoryMib === undefined) {
        if (plan.status === 'completed' && applied.wasEscalated) await rememberSize(db, runId);
      } else {
        await this.learner.observe(worker, { plan, applied }, attempt, end.ownMemoryMib);
      }
      // Only the database knows which size a worker that has grown had meanwhile.
      const span = applied.workerHasGrown ? null : applied.span;
      // A large output is read back, when the one who waits for it has room.
      const isSmall = (plan.output?.length ?? 0) <= SMALL_ANSWER_BYTES;
      if (end.outcome === 'completed' && plan.status === 'completed' && span && attempt === 1 && isSmall)
        this.completions.offer(runId, () => firstAttemptCompletion(worker, end, applied, span));
      this.wakeups.wake(plan.status === 'queued' ? `queue:${worker.environmentId}` : `run:${runId}`);
      // The memory that the run held is free now, so its worker's waiting claim has to look again.
      if (applied.workerIsPassingOver) this.wakeups.wake(`queue:${worker.environmentId}`);
      if (plan.status === 'queued' || worker.placement?.maxSharing === 1)
        this.jobs.enqueue('reconcile-environment', worker.environmentId);
      return undefined;
    }

    // Runs may have been kept from the worker for as long as this one was a suspect.
    if (plan.suspicion && 'workflow' in applied && applied.workerIsPassingOver)
      this.wakeups.wake(`queue:${worker.environmentId}`);

    if (plan.notice !== 'CANCEL' && (await this.failIfTooLarge(applied)))
      return { token, code: 'CANCEL', declined: plan.declined };
    return plan.notice && { token, code: plan.notice, declined: plan.declined };
  }

  private async failIfTooLarge(applied: Journaled): Promise<boolean> {
    const excess = this.journalExcess(applied);
    if (excess === undefined) return false;
    const db = this.database.queries;
    const message = `The run's journal has passed the limit of ${excess}. Keep large results outside it, or split the work into several runs.`;
    this.endings.announce(db, await abortRun(db, applied.runId, runError('JOURNAL_TOO_LARGE', message)));
    return true;
  }

  private journalExcess({ journalBytes, stepCount }: Journaled): string | undefined {
    const { maxJournalBytes, maxJournalSteps } = this.settings;
    if (journalBytes > maxJournalBytes) return formatBytes(maxJournalBytes);
    return stepCount > maxJournalSteps ? countOf(maxJournalSteps, 'step') : undefined;
  }
}

function firstAttemptCompletion(
  worker: WorkerRecord,
  end: Extract<AttemptEnd, { outcome: 'completed' }>,
  { warnings, stepCount, childCount, journalBytes }: Applied,
  [startedAtMs, endedAtMs]: [number, number],
): Completion {
  const endedAt = new Date(Math.round(endedAtMs));
  const attempt = {
    number: 1,
    workerId: worker.id,
    artifactId: worker.artifactId,
    size: worker.size,
    grownFrom: null,
    startedAt: new Date(Math.round(startedAtMs)).toISOString(),
    endedAt: endedAt.toISOString(),
    endReason: 'finished' as const,
    endedInWait: false,
    charged: false,
    peakMemoryMib: end.peakMemoryMib ?? null,
    ownMemoryMib: end.ownMemoryMib ?? null,
    runsOnWorker: end.runsOnWorker ?? null,
    cpuMs: end.cpuMs ?? null,
    throttledMs: end.throttledMs ?? null,
  };
  return {
    status: 'completed',
    waitingFor: null,
    wakeAt: null,
    output: end.output ?? null,
    warnings,
    stepCount,
    childCount,
    journalBytes,
    endedAt,
    attempts: [attempt],
  };
}
