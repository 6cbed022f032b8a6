import { formatDuration } from '@berthage/contracts';
import { Database, HotPath, Jobs, Loops, Settings } from '@berthage/platform';
import { findIncidentsWithDueFix } from '@berthage/recovery';
import { Endings, environmentsWithQueuedRuns } from '@berthage/runs';
import type { Runtime } from '@berthage/runtimes';
import { findSilentWorkers, findLiveWorkersOnRuntime, findUnrecoveredWorkerIds } from '@berthage/workers';
import { Inject, Injectable } from '@nestjs/common';
import { ControllerLock } from './controller-lock';
import { Exits } from './exits.service';
import { Launcher } from './launcher';
import { RUNTIME } from './runtime.token';
import { FIND_WATCHED, offMinimumEnvironments, parkedEnvironmentsWithRuns, unsettledEnvironments } from './sweep.store';

/** A row is committed a moment before its launch is noted, and must not be taken for a leftover in between. */
const LAUNCH_NOTED_WITHIN_MS = 2000;

/** A run that has waited less than this is about to be claimed. */
const ABOUT_TO_BE_CLAIMED_MS = 100;
/** A run that has waited longer than this has had its reconcile, so it can wait for the full sweep. */
const NEWLY_QUEUED_MS = 5000;
const IDLE_AFTER_MS = 30_000;

/** Finds in the database what no job will come for: whatever a lost job or a dead controller left undone, and what has timed out. */
@Injectable()
export class Sweeper {
  private readonly startedAt = Date.now();
  private enqueuedLostJobsAt = 0;
  private hadWorkersAt = Date.now();

  constructor(
    @Inject(RUNTIME) private readonly runtime: Runtime,
    private readonly database: Database,
    private readonly hotPath: HotPath,
    private readonly lock: ControllerLock,
    private readonly launcher: Launcher,
    private readonly exits: Exits,
    private readonly endings: Endings,
    private readonly jobs: Jobs,
    private readonly loops: Loops,
    private readonly settings: Settings,
  ) {}

  /** The net under the queue. It only enqueues, and leaves out an environment whose delayed job comes before the next sweep. */
  async sweep(): Promise<void> {
    await this.matchRowsWithProcesses();
    await this.enqueueLostJobs();
  }

  /** Watches for what no event announces. It is cheap however many environments there are, so it can run often. */
  async checkDeadlines(): Promise<void> {
    for (const id of this.runtime.list()) if (this.runtime.exitOf(id)) this.exits.collect(id);

    const [watched] = await this.hotPath.run(FIND_WATCHED, {});
    if (watched?.hasLiveWorkers) this.hadWorkersAt = Date.now();
    this.loops.isIdle = Date.now() - this.hadWorkersAt > IDLE_AFTER_MS;
    const { leaseMs } = this.settings;
    for (const id of watched?.hasLiveWorkers ? await findSilentWorkers(this.hotPath, leaseMs) : [])
      this.giveUp(id, `it was silent for its lease of ${formatDuration(leaseMs)}`);
    if (watched?.hasOverdueRuns || watched?.hasHeldRuns) await this.endings.endOverdueRuns();
    for (const id of watched?.hasWaitingFixes ? await findIncidentsWithDueFix(this.database.queries) : [])
      this.jobs.enqueue('finish-fix', id);
    // Submitting a run to an environment of a fixed size asks for no job, even if the worker has been parked.
    if (watched?.hasParkedWorkers) this.reconcile(await parkedEnvironmentsWithRuns(this.hotPath));
    // Without the queue there are no delayed jobs, no retries and no word from the api role. What was asked for
    // meanwhile is missing from the queue when it returns.
    if (this.jobs.isQueueAway) await this.enqueueWorkInProgress(NEWLY_QUEUED_MS);
    else if (this.jobs.queueReturnedAt > this.enqueuedLostJobsAt) await this.enqueueLostJobs();
  }

  private async enqueueLostJobs(): Promise<void> {
    this.enqueuedLostJobsAt = Date.now();
    await this.enqueueWorkInProgress(null);
    this.reconcile(await offMinimumEnvironments(this.database.queries));
  }

  private async enqueueWorkInProgress(queuedWithinMs: number | null): Promise<void> {
    const db = this.database.queries;
    for (const id of await findUnrecoveredWorkerIds(db)) this.jobs.enqueue('recover-worker', id);
    this.reconcile([
      ...(await unsettledEnvironments(db)),
      ...(await environmentsWithQueuedRuns(db, ABOUT_TO_BE_CLAIMED_MS, queuedWithinMs)),
    ]);
  }

  /** Adoption: a live row keeps its process. A process with no live row is an orphan; a row with no process is lost. */
  private async matchRowsWithProcesses(): Promise<void> {
    const before = this.runtime.list();
    const rows = await findLiveWorkersOnRuntime(this.database.queries, this.runtime.id);
    // If this controller was frozen, the rows may be those of its successor, whose workers it would take for lost.
    await this.lock.hold();
    const live = new Set(rows.map(({ id }) => id));
    for (const id of before) if (!live.has(id)) this.runtime.stop(id, 0);

    const known = new Set([...before, ...this.runtime.list()]);
    const settledBefore = Math.max(this.startedAt, Date.now() - LAUNCH_NOTED_WITHIN_MS);
    for (const { id, createdAt } of rows) {
      if (known.has(id) || this.launcher.isLaunching(id) || createdAt.getTime() > settledBefore) continue;
      this.giveUp(id, 'its process was not found');
    }
  }

  private giveUp(workerId: string, evidence: string): void {
    this.exits.inBackground(workerId, () => this.exits.giveUp(workerId, evidence));
  }

  private reconcile(environmentIds: readonly string[]): void {
    for (const id of new Set(environmentIds))
      if (!this.jobs.isDueWithin('reconcile-environment', id, this.settings.sweepEveryMs))
        this.jobs.enqueue('reconcile-environment', id);
  }
}
