import { isDeepStrictEqual } from 'node:util';
import type { Description, Directives, Heartbeat, Registered, Registration } from '@berthage/contracts';
import { recordSdkCanGrow, recordWorkflows } from '@berthage/deployments';
import { Database, Jobs, Loops, type WaitLimit, Settings, Wakeups } from '@berthage/platform';
import { attemptsToCancel, Limiter, saveWorkflowOptions } from '@berthage/runs';
import {
  findDirectives,
  findWorker,
  hasGrowFeature,
  isFirstReleaseServing,
  isSpare,
  markReady,
  markRegistered,
  memoryLimitOf,
  pulseIntervalMs,
  recordApiPulse,
  recordDescription,
  recordSample,
  renewLease,
  workerIsGone,
  type WorkerRecord,
} from '@berthage/workers';
import { Injectable } from '@nestjs/common';

/** The optional parts of the protocol. An SDK uses one only if it is listed. */
const FEATURES = ['warn', 'drain'];
/** A 0.1.0 server would refuse the requests that use these, so they are listed only once none is left. */
const FEATURES_AFTER_FIRST_RELEASE = ['describe', 'memory', 'waits', 'emit', 'channel'];

/** How a worker says that it is there, and learns what is wanted of it. */
@Injectable()
export class Presence {
  constructor(
    private readonly database: Database,
    private readonly limiter: Limiter,
    private readonly wakeups: Wakeups,
    private readonly jobs: Jobs,
    private readonly loops: Loops,
    private readonly settings: Settings,
  ) {}

  /** Call once the port is open: from then on, a worker's silence is its own. */
  startListening(): void {
    const { leaseMs } = this.settings;
    this.loops.every(pulseIntervalMs(leaseMs), 'Recording the api pulse', () =>
      recordApiPulse(this.database.heartbeats.queries, leaseMs),
    );
  }

  async register(worker: WorkerRecord, { sdk, workflows, instance }: Registration): Promise<Registered> {
    const db = this.database.queries;
    if (worker.role === 'main' && worker.deploymentId !== null)
      await recordWorkflows(db, worker.deploymentId, workflows);
    if (!(await markRegistered(db, worker.id, sdk, instance ?? null))) throw workerIsGone();

    const { leaseMs, maxPayloadBytes, maxPayloadDepth } = this.settings;
    const isUpgrading = await isFirstReleaseServing(db, leaseMs);
    // The first claim may go to a 0.1.0 server, which would tell a worker that is still starting to drain.
    if (isUpgrading) await this.makeReady(worker);
    const { concurrency } = await this.directivesFor(worker);
    return {
      workerId: worker.id,
      hosting: worker.hosting,
      concurrency,
      leaseMs,
      cancelGraceMs: this.settings.cancelGraceMs,
      ...memoryLimitOf(worker),
      maxPayloadBytes,
      maxPayloadDepth,
      maxLiveOutputBytes: this.settings.maxLiveOutputBytes,
      features: isUpgrading ? FEATURES : [...FEATURES, ...FEATURES_AFTER_FIRST_RELEASE],
    };
  }

  async describe(worker: WorkerRecord, description: Description): Promise<void> {
    await recordDescription(this.database.queries, worker.id, description);
    await this.database.transaction(
      async (tx) => {
        await saveWorkflowOptions(tx, worker, description);
        await this.limiter.applyLimitsOfCode(tx, worker.environmentId);
      },
      { owner: worker.projectId },
    );
  }

  /** Call when a worker asks for runs. Registering proves less, since the worker may never get the answer. */
  async makeReady({ id, environmentId }: WorkerRecord): Promise<void> {
    const db = this.database.queries;
    if (!(await markReady(db, id))) return;
    // It has described its SDK by now, if it ever will, and the next worker of this code gets its heap limit by that.
    const worker = await findWorker(db, { id });
    if (worker?.artifactId) await recordSdkCanGrow(db, worker.artifactId, hasGrowFeature(worker));
    this.jobs.enqueue('reconcile-environment', environmentId);
  }

  /** Holds a spare worker's claim until the controller has put it to work or drained it, and returns it as it is then. */
  async awaitAssignment(spare: WorkerRecord, waitLimit: WaitLimit): Promise<WorkerRecord | undefined> {
    return this.wakeups.waitFor(`worker:${spare.id}`, waitLimit, async () => {
      const worker = await findWorker(this.database.heartbeats.queries, { id: spare.id });
      if (worker === undefined) throw workerIsGone();
      return isSpare(worker.placement) && worker.status === 'ready' ? undefined : worker;
    });
  }

  /** Renews the lease, then waits until the directives differ from those that the worker knows. */
  async heartbeat(
    worker: WorkerRecord,
    { memoryMib, peakMemoryMib, known }: Heartbeat,
    waitLimit: WaitLimit,
  ): Promise<Directives> {
    const db = this.database.heartbeats.queries;
    const crowds = (sized: WorkerRecord): boolean => memoryMib > (memoryLimitOf(sized).crowdedAboveMib ?? Infinity);
    // The cached row may be from before a growth.
    const isCrowded = crowds(worker) && crowds((await findWorker(db, { id: worker.id })) ?? worker);
    const renewed = await renewLease(db, worker.id, memoryMib, isCrowded);
    if (renewed === undefined) throw workerIsGone();
    if (isCrowded) this.jobs.enqueue('reconcile-environment', worker.environmentId);
    if (renewed.hasRoomAgain) this.wakeups.wake(`queue:${worker.environmentId}`);
    await recordSample(db, worker.id, memoryMib, peakMemoryMib);

    const changed = await this.wakeups.waitFor(`worker:${worker.id}`, waitLimit, async () => {
      const directives = await this.directivesFor(worker);
      return isDeepStrictEqual(directives, known) ? undefined : directives;
    });
    // The controller times how long the worker takes to let go of a cancelled run.
    if (changed?.cancel.length) this.jobs.enqueue('reconcile-environment', worker.environmentId);
    return changed ?? known;
  }

  private async directivesFor({ id, hosting, placement }: WorkerRecord): Promise<Directives> {
    const db = this.database.heartbeats.queries;
    const row = await findDirectives(db, id);
    if (row === undefined) throw workerIsGone();
    // A spare has its slots open, so that it is already asking for runs when it is put to work.
    const maxSharing = isSpare(placement) ? null : placement?.maxSharing;
    return {
      drain: row.drain,
      concurrency: hosting === 'serverless' ? 1 : Math.min(row.concurrency, maxSharing ?? Infinity),
      cancel: await attemptsToCancel(db, id),
    };
  }
}
