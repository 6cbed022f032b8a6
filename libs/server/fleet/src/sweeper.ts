import { formatDuration } from '@berthage/contracts';
import { Database, Jobs, Settings } from '@berthage/platform';
import { Endings, environmentsWithQueuedRuns } from '@berthage/runs';
import type { Runtime } from '@berthage/runtimes';
import { findSilentWorkers, findWorkers } from '@berthage/workers';
import { Inject, Injectable } from '@nestjs/common';
import { ControllerLock } from './controller-lock';
import { Exits } from './exits.service';
import { offMinimumEnvironments, unsettledEnvironments } from './fleet.store';
import { Launcher } from './launcher';
import { RUNTIME } from './runtime.token';

/** A row is committed a moment before its launch is noted, and must not be taken for a leftover in between. */
const LAUNCH_NOTED_WITHIN_MS = 2000;

/** A run that has waited less is about to be claimed. One that has waited longer has been seen to, and is left to the full sweep. */
const NEWLY_WAITING_MS = [100, 5000] as const;

/** Finds from the database whatever a lost job or a dead controller left undone, and whatever has reached its deadline. */
@Injectable()
export class Sweeper {
  private readonly startedAt = Date.now();

  constructor(
    @Inject(RUNTIME) private readonly runtime: Runtime,
    private readonly database: Database,
    private readonly lock: ControllerLock,
    private readonly launcher: Launcher,
    private readonly exits: Exits,
    private readonly endings: Endings,
    private readonly jobs: Jobs,
    private readonly settings: Settings,
  ) {}

  /** Cheap however many environments there are, so it can run often. It waits for no job, so that no tenant delays the next. */
  async sweepWhatIsUnderWay(): Promise<void> {
    const db = this.database.queries;
    for (const id of this.runtime.list()) if (this.runtime.exitOf(id)) void this.exits.collect(id);

    const { leaseMs } = this.settings;
    for (const id of await findSilentWorkers(db, leaseMs))
      await this.exits.giveUp(id, `it was silent for its lease of ${formatDuration(leaseMs)}`);
    for (const { id } of await findWorkers(db, { where: { exitedAt: { not: null }, runsAtExit: null } }))
      void this.jobs.runHere('recover-worker', id);
    await this.endings.endOverdueRuns();
    this.reconcile([
      ...(await unsettledEnvironments(db)),
      ...(await environmentsWithQueuedRuns(db, ...NEWLY_WAITING_MS)),
    ]);
  }

  async sweepEverything(): Promise<void> {
    await this.matchRowsWithProcesses();
    const db = this.database.queries;
    const longWaiting = await environmentsWithQueuedRuns(db, NEWLY_WAITING_MS[1], null);
    this.reconcile([...(await offMinimumEnvironments(db)), ...longWaiting]);
  }

  /** Adoption: a live row keeps its process. A process with no live row is an orphan; a row with no process is lost. */
  private async matchRowsWithProcesses(): Promise<void> {
    const before = this.runtime.list();
    const rows = await findWorkers(this.database.queries, { where: { runtimeId: this.runtime.id, exitedAt: null } });
    // After a freeze, these rows may be a successor's, of whose workers this runtime has yet to hear.
    await this.lock.hold();
    const live = new Set(rows.map(({ id }) => id));
    for (const id of before) if (!live.has(id)) this.runtime.stop(id, 0);

    const known = new Set([...before, ...this.runtime.list()]);
    const settledBefore = Math.max(this.startedAt, Date.now() - LAUNCH_NOTED_WITHIN_MS);
    for (const { id, createdAt } of rows) {
      if (known.has(id) || this.launcher.isLaunching(id) || createdAt.getTime() > settledBefore) continue;
      await this.exits.giveUp(id, 'its process was not found');
    }
  }

  private reconcile(environmentIds: readonly string[]): void {
    for (const id of new Set(environmentIds)) void this.jobs.runHere('reconcile-environment', id);
  }
}
