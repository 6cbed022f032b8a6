import type { WorkerExit } from '@berthage/contracts';
import { releaseReservation } from '@berthage/deployments';
import { afterCommit, Database, Jobs, Log, type Queries, Wakeups } from '@berthage/platform';
import { judgeExit, judgeOwnDrain, weighKill } from '@berthage/recovery';
import { holdsRunThatDiedBefore, loadWorkAtExit } from '@berthage/runs';
import type { ExitReport, Runtime } from '@berthage/runtimes';
import {
  currentSizeOf,
  endGrowths,
  findMemoryReport,
  findOpenGrowths,
  findRecentRefusal,
  findWorker,
  lockWorker,
  markExited,
  markGrowthApplied,
  type WorkerRecord,
} from '@berthage/workers';
import { Inject, Injectable } from '@nestjs/common';
import { LogCollector } from './log-collector';
import { RUNTIME } from './runtime.token';

/** Turns the end of a worker into a verdict on its row, and wakes recovery. */
@Injectable()
export class Exits {
  private readonly collecting = new Map<string, Promise<void>>();
  /** Why the controller itself is killing a worker, which the exit status would not say. */
  private readonly killReasons = new Map<string, string>();

  constructor(
    @Inject(RUNTIME) private readonly runtime: Runtime,
    private readonly database: Database,
    private readonly logs: LogCollector,
    private readonly jobs: Jobs,
    private readonly wakeups: Wakeups,
    private readonly log: Log,
  ) {}

  /** The runtime keeps the evidence until the verdict and the last lines are stored, so a failure here can be tried again. */
  collect(workerId: string): void {
    this.inBackground(workerId, () => this.collectNow(workerId));
  }

  /** For a loop that serves all workers, and must not wait for one whose row is locked. It asks again in its next pass. */
  inBackground(workerId: string, recordExit: () => Promise<void>): void {
    if (this.collecting.has(workerId)) return;
    const done = recordExit()
      .catch((error: unknown) => this.log.failure('Recording an exit failed', error, { workerId }))
      .finally(() => this.collecting.delete(workerId));
    this.collecting.set(workerId, done);
  }

  /** Kills a worker that is of no more use, and calls it lost. Its place is freed only once it is really gone. */
  async giveUp(workerId: string, evidence: string): Promise<void> {
    if (!this.runtime.list().includes(workerId)) return this.recordWithoutProcess(workerId, 'lost', evidence);
    if (this.runtime.exitOf(workerId) === undefined && !this.killReasons.has(workerId))
      this.killReasons.set(workerId, evidence);
    this.runtime.stop(workerId, 0);
  }

  /** For a worker that this runtime never started, or does not have. With its row ended, its token is dead. */
  recordWithoutProcess(workerId: string, verdict: WorkerExit['verdict'], evidence: string): Promise<void> {
    return this.record(workerId, null, () => ({ verdict, evidence, exitCode: null, signal: null, lastLogLines: [] }));
  }

  async idle(): Promise<void> {
    await Promise.all(this.collecting.values());
  }

  private async collectNow(workerId: string): Promise<void> {
    const seen = this.runtime.exitOf(workerId);
    if (seen === undefined) return;
    const report = seen.isKillInDoubt ? await this.withLastFigures(workerId, seen) : seen;
    const lastLogLines = await this.logs.lastLines(workerId, report.lastLogLines);
    await this.record(workerId, report.peakMemoryMib, (worker) => {
      const exit = judgeExit(
        { ...report, lastLogLines },
        {
          memoryMib: currentSizeOf(worker)?.memoryMib ?? 0,
          stopRequested: worker.stopRequestedAt !== null,
          draining: worker.status === 'draining',
        },
      );
      const evidence = this.killReasons.get(workerId);
      return evidence !== undefined && ['crashed', 'oom_suspected', 'lost'].includes(exit.verdict)
        ? { ...exit, verdict: 'lost', evidence }
        : exit;
    });
    // The logs are stored after the verdict, so that recovery does not wait behind other workers' logs.
    if (!(await this.logs.collect(workerId))) return;
    await this.runtime.remove(workerId);
    this.killReasons.delete(workerId);
  }

  private async withLastFigures(workerId: string, seen: ExitReport): Promise<ExitReport> {
    const db = this.database.queries;
    const [worker, report] = [await findWorker(db, { id: workerId }), await findMemoryReport(db, workerId)];
    const limitMib = this.runtime.memoryOf(workerId)?.limitMib;
    if (!worker || limitMib === undefined) return seen;
    const silentForMs = Date.now() - Math.max(worker.lastSeenAt?.getTime() ?? 0, report?.at.getTime() ?? 0);
    const kernelKill = weighKill(seen, {
      limitMib,
      isMeasured: worker.features.includes('memory'),
      silentForMs,
      report,
      isRepeated: await holdsRunThatDiedBefore(db, workerId),
    });
    if (kernelKill === seen.kernelKill) return seen;
    return { ...seen, kernelKill, peakMemoryMib: kernelKill === 'own_limit' ? limitMib : null };
  }

  /** Returns the worker with the size that it really had, since it may have died before a growth was confirmed. */
  private async endGrowth(tx: Queries, worker: WorkerRecord): Promise<WorkerRecord> {
    const growths = await findOpenGrowths(tx, worker.id);
    if (growths.length === 0) return worker;
    const limitMib = this.runtime.memoryOf(worker.id)?.limitMib ?? 0;
    if (growths.some(({ status, size }) => status === 'reserved' && size.memoryMib <= limitMib))
      await markGrowthApplied(tx, worker.id);
    await endGrowths(tx, worker.id);
    return (await findWorker(tx, { id: worker.id })) ?? worker;
  }

  private record(
    workerId: string,
    peakMemoryMib: number | null,
    judge: (worker: WorkerRecord) => WorkerExit,
  ): Promise<void> {
    return this.database.transaction(async (tx) => {
      const worker = await lockWorker(tx, workerId);
      if (worker?.exitedAt !== null) return;
      const seen = judge(await this.endGrowth(tx, worker));
      if (seen.verdict === 'planned') seen.evidence = worker.drainReason ?? seen.evidence;
      const refusal = seen.verdict === 'oom' ? await findRecentRefusal(tx, workerId) : undefined;
      if (refusal) seen.evidence += `, and it could not grow: ${refusal.message}`;
      const exit = worker.drainedItself
        ? judgeOwnDrain(seen, await loadWorkAtExit(tx, workerId), worker.stopRequestedAt !== null)
        : seen;
      await markExited(tx, workerId, exit, peakMemoryMib);
      await releaseReservation(tx, workerId);
      this.jobs.enqueueAfterCommit(tx, 'recover-worker', workerId);
      afterCommit(tx, () => {
        this.wakeups.wake(`worker:${workerId}`);
        this.log[exit.verdict === 'planned' ? 'debug' : 'warn'](`A worker ended: ${exit.evidence}`, {
          workerId,
          verdict: exit.verdict,
        });
      });
    });
  }
}
