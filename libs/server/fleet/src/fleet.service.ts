import { setTimeout as pause } from 'node:timers/promises';
import { countOrgs } from '@berthage/access';
import { warnOfConfinement } from '@berthage/contracts';
import { Database, JobPulse, Jobs, Log, Loops, Settings, StartupError } from '@berthage/platform';
import { FixRetries, RecoverWorker } from '@berthage/recovery';
import type { Runtime } from '@berthage/runtimes';
import { findUnfinishedManagedWorkers, markStopRequested } from '@berthage/workers';
import { type BeforeApplicationShutdown, Inject, Injectable } from '@nestjs/common';
import { ControllerLock } from './controller-lock';
import { Exits } from './exits.service';
import { existingProjects } from './fleet.store';
import { ResizeWorker } from './growth/resize-worker.processor';
import { HostGuard } from './host-guard';
import { HostedFleet } from './hosted/hosted-fleet';
import { Invoker } from './hosted/invoker';
import { Installs } from './installs';
import { Launcher } from './launcher';
import { LogCollector } from './log-collector';
import { ReconcileEnvironment } from './reconcile-environment.processor';
import { RUNTIME } from './runtime.token';
import { ScratchDrains } from './scratch-drains';
import { Sweeper } from './sweeper';

/** A heartbeat comes each quarter of a lease, so a worker that is frozen for a third of one is silent for well under a whole. */
const FREEZE_SHARE_OF_LEASE = 1 / 3;

/** The controller role: its jobs, its loops, and what it does with its workers when it ends. */
@Injectable()
export class Fleet implements BeforeApplicationShutdown {
  private isActive = false;
  private warnings: string[] = [];

  constructor(
    @Inject(RUNTIME) private readonly runtime: Runtime,
    private readonly database: Database,
    private readonly lock: ControllerLock,
    private readonly reconciler: ReconcileEnvironment,
    private readonly recovery: RecoverWorker,
    private readonly resizer: ResizeWorker,
    private readonly fixes: FixRetries,
    private readonly launcher: Launcher,
    private readonly installs: Installs,
    private readonly hosted: HostedFleet,
    private readonly invoker: Invoker,
    private readonly guard: HostGuard,
    private readonly exits: Exits,
    private readonly scratch: ScratchDrains,
    private readonly sweeper: Sweeper,
    private readonly logs: LogCollector,
    private readonly jobs: Jobs,
    private readonly pulse: JobPulse,
    private readonly loops: Loops,
    private readonly settings: Settings,
    private readonly log: Log,
  ) {}

  get bootLines(): readonly string[] {
    const standby = 'Standing by: another controller is active, and this one takes over when that one ends';
    return [...this.runtime.bootLines, ...this.warnings, ...(this.isActive ? [] : [standby])];
  }

  async start(ownUrl: string): Promise<void> {
    this.launcher.apiUrl = ownUrl;
    this.invoker.apiUrl = this.settings.publicUrl ?? this.settings.workerApiUrl ?? ownUrl;
    const { confinementGap } = this.runtime;
    const warnings = confinementGap ? warnOfConfinement(confinementGap, await countOrgs(this.database.queries)) : [];
    this.warnings = warnings.map(({ detail, fix }) => `Warning: ${detail} ${fix}`);
    if (await this.lock.hold()) return this.activate();
    // A standby could not adopt the active controller's workers, which are processes of that one's host and data folder.
    if (this.settings.runtime === 'process')
      throw new StartupError(
        'Another controller is active on this database, and the process runtime has only one. Stop that one, or pass --role api.',
      );
    this.loops.every(this.lock.renewEveryMs, 'Standing by', async () => {
      if (this.isActive || !(await this.lock.hold())) return;
      this.log.info('No other controller is active, so this one takes over');
      await this.activate();
    });
  }

  private async activate(): Promise<void> {
    const db = this.database.queries;
    await this.guard.check();
    await this.runtime.adopt?.().catch((error: unknown) => {
      throw new StartupError(`Cannot watch the workers: ${(error as Error).message}`);
    });
    if (this.reconciler.isWindingDown) return;
    this.isActive = true;
    // After a failover, another controller may have taken the lock before this one has noticed that it lost it.
    this.database.jobs.beforeEachTransaction = () => this.lock.hold();
    this.runtime.watchExits((workerId) => this.exits.collect(workerId));
    this.runtime.watchScratch((workerId, isFull) => this.scratch.drainIfItHelps(workerId, isFull));
    // A frozen worker cannot wait its turn in the queue.
    this.runtime.watchMemory(
      (workerId) =>
        this.resizer
          .run(workerId)
          .catch((error: unknown) => this.log.failure('resize-worker failed', error, { workerId })),
      this.settings.leaseMs * FREEZE_SHARE_OF_LEASE,
    );
    this.jobs.handle('resize-worker', (id, _origin, slot) => this.resizer.run(id, slot));
    this.jobs.handle('reconcile-environment', (id, _origin, slot) => this.reconciler.run(id, slot));
    this.jobs.handle('recover-worker', (id, _origin, slot) => this.recovery.run(id, slot));
    this.jobs.handle('finish-fix', (id, _origin, slot) => this.fixes.finish(id, slot));
    this.jobs.startConsuming();
    await this.pulse.start(this.runtime.confinementGap);

    this.loops.poll(500, 'Checking deadlines', () => this.sweeper.checkDeadlines());
    this.loops.poll(this.settings.sweepEveryMs, 'The sweep', () => this.sweeper.sweep());
    this.loops.poll(Math.min(3000, this.settings.shrinkAfterMs / 2), 'Checking grown workers', () =>
      this.resizer.checkGrownWorkers(),
    );
    this.loops.poll(3000, 'Guarding the host', () => this.guard.check());
    this.loops.poll(3000, 'Checking the credentials of workers', () => this.hosted.endRevokedWorkers());
    this.loops.every(this.settings.leaseMs / 4, 'Renewing the leases of open calls', () => this.invoker.renewLeases());
    this.loops.poll(250, 'Collecting logs', () => this.logs.collectAll());
    this.loops.every(60_000, 'Purging', async () => {
      await this.runtime
        .removeProjectsBut?.((ids) => existingProjects(db, ids))
        .catch((error: unknown) =>
          this.log.warn('Removing what deleted projects left failed', { reason: (error as Error).message }),
        );
    });
  }

  /** For a shutdown that leaves no worker. They are drained, unless the operator is in a hurry. */
  async drainAll(hurry: AbortSignal): Promise<void> {
    this.reconciler.isWindingDown = true;
    while (this.isActive) {
      const unfinished = await findUnfinishedManagedWorkers(this.database.queries);
      if (unfinished.length === 0) return;
      for (const environmentId of new Set(unfinished.map((worker) => worker.environmentId)))
        await this.jobs.runWithoutQueue('reconcile-environment', environmentId);
      for (const { id, stopRequestedAt } of hurry.aborted ? unfinished : []) {
        if (stopRequestedAt === null) await markStopRequested(this.database.queries, id);
        this.runtime.stop(id, 0);
      }
      await pause(100);
    }
  }

  async beforeApplicationShutdown(): Promise<void> {
    await this.jobs.stopRunning();
    await Promise.all([this.installs.close(), this.launcher.close(), this.invoker.close()]);
    this.runtime.watchExits(() => undefined);
    await Promise.all([this.exits.idle(), this.resizer.idle()]);
    await this.runtime.close({ removeWorkers: this.isActive && this.settings.drainsOnShutdown });
  }
}
