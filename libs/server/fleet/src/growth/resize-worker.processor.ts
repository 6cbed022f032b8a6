import { formatMemory, type Resources, type Size } from '@berthage/contracts';
import { loadProjectState, releaseReservation, reserve } from '@berthage/deployments';
import { afterCommit, Database, Jobs, Log, type Queries, Settings, type Slot, Wakeups } from '@berthage/platform';
import { lockProject } from '@berthage/projects';
import type { Runtime } from '@berthage/runtimes';
import {
  findGrownWorkerIds,
  findOpenGrowths,
  findWorker,
  lockWorker,
  markDrainingBecause,
  markGrowthApplied,
  markGrowthRefused,
  markGrowthReserved,
  markShrunk,
  recordRefusal,
  wasRefusedLately,
  type WorkerRecord,
} from '@berthage/workers';
import { Inject, Injectable } from '@nestjs/common';
import { allowedToRun } from '../fleet.store';
import { projectLimitOf } from '../launcher';
import { RUNTIME } from '../runtime.token';
import { loadGrowthState } from './growth.store';
import { type GrowthStep, planGrowth } from './plan-growth';

/** A step whose rows are committed, and that the runtime has yet to take. */
interface Resize {
  kind: 'reserve' | 'apply' | 'shrink';
  size: Size;
  projectLimit: Resources;
}

/** Grows, shrinks or replaces one worker, as `planGrowth` says. It can die anywhere and run again. */
@Injectable()
export class ResizeWorker {
  private readonly running = new Map<string, Promise<void>>();
  /** The limits that have been granted and are not yet applied. Projects have a lock each, and they share one pool. */
  private readonly grantedMib = new Map<string, number>();

  constructor(
    @Inject(RUNTIME) private readonly runtime: Runtime,
    private readonly database: Database,
    private readonly jobs: Jobs,
    private readonly wakeups: Wakeups,
    private readonly settings: Settings,
    private readonly log: Log,
  ) {}

  /** Runs for one worker take turns, because a limit is changed outside any transaction. */
  run(workerId: string, slot?: Slot): Promise<void> {
    if (this.running.has(workerId)) slot?.leave();
    const turn = (this.running.get(workerId) ?? Promise.resolve())
      .catch(() => undefined)
      .then(() => this.resize(workerId, slot))
      .finally(() => {
        this.grantedMib.delete(workerId);
        if (this.running.get(workerId) === turn) this.running.delete(workerId);
      });
    this.running.set(workerId, turn);
    return turn;
  }

  /** No event says that a need has passed, or that an earlier controller left a growth half done. */
  async checkGrownWorkers(): Promise<void> {
    for (const id of await findGrownWorkerIds(this.database.queries)) this.jobs.enqueue('resize-worker', id);
  }

  async idle(): Promise<void> {
    await Promise.allSettled(this.running.values());
  }

  private async resize(workerId: string, slot: Slot | undefined): Promise<void> {
    const found = await findWorker(this.database.jobs.queries, { id: workerId });
    if (found?.exitedAt !== null) return;
    const resize = await this.database.jobs.transaction((tx) => this.planAndWrite(tx, found), {
      owner: found.projectId,
      slot,
    });
    if (resize === undefined) return;

    // An engine that does not answer must not hold up the jobs that do not need it.
    slot?.leave();
    const result = await this.runtime.resize(workerId, resize.size, resize.projectLimit);
    await this.database.jobs.transaction(async (tx) => {
      const worker = await lockWorker(tx, workerId);
      if (worker?.exitedAt !== null) return;
      if (resize.kind === 'shrink') return result.isApplied ? this.giveBack(tx, worker, resize.size) : undefined;
      const reserved = (await findOpenGrowths(tx, workerId)).find(({ status }) => status === 'reserved');
      if (reserved === undefined) return;
      if (result.isApplied) return this.confirm(tx, worker, reserved.size);
      if (result.obstacle === undefined) return;
      await markGrowthRefused(tx, reserved, { reason: 'runtime', message: result.obstacle }, result.isFinal);
      if (result.isFinal) await holdReservation(tx, worker, worker.grownSize);
      if (reserved.refusal === null) this.logRefusal(tx, worker, result.obstacle);
    });
  }

  private async planAndWrite(tx: Queries, { id, projectId }: WorkerRecord): Promise<Resize | undefined> {
    const record = await lockProject(tx, projectId);
    const worker = await lockWorker(tx, id);
    const memory = this.runtime.memoryOf(id);
    if (!record || worker?.exitedAt !== null || !memory || this.runtime.exitOf(id)) return undefined;
    const project = await loadProjectState(tx, record);
    const since = new Date(Date.now() - this.settings.shrinkAfterMs);
    const stored = await loadGrowthState(tx, project, worker, await findOpenGrowths(tx, id), {
      since,
      measuredMib: memory.usedMib,
      measuredPeakMib: this.runtime.peakMibSince?.(id, since),
    });
    const step = planGrowth({
      ...stored,
      worker: { ...stored.worker, limitMib: memory.limitMib },
      roomOnHostMib: this.roomOnHost(id, memory.limitMib),
      runtime: this.runtime,
    });
    if (step === undefined) return undefined;
    if (step.kind === 'reserve') this.grantedMib.set(id, step.size.memoryMib);

    const needsRuntime = step.kind === 'reserve' || step.kind === 'apply' || step.kind === 'shrink';
    if (!(await this.write(tx, worker, step)) || !needsRuntime) return undefined;
    return { ...step, projectLimit: projectLimitOf(allowedToRun(project), this.settings) };
  }

  /** False if the step is left out. A worker at its limit asks again and again, and one refusal a minute is news enough. */
  private async write(tx: Queries, worker: WorkerRecord, step: GrowthStep): Promise<boolean> {
    const { id: workerId, environmentId } = worker;
    if (step.kind === 'reserve') {
      if (await wasRefusedLately(tx, workerId, 'runtime')) return false;
      await holdReservation(tx, worker, step.size);
      await markGrowthReserved(tx, worker, step.size);
    } else if (step.kind === 'confirm') {
      await this.confirm(tx, worker, step.size);
    } else if (step.kind === 'refuse') {
      if (await wasRefusedLately(tx, workerId, step.refusal.reason)) return false;
      await recordRefusal(tx, worker, step.size, step.refusal);
      this.logRefusal(tx, worker, step.refusal.message);
    } else if (step.kind === 'replace') {
      await markDrainingBecause(tx, workerId, step.reason);
      this.jobs.enqueueAfterCommit(tx, 'reconcile-environment', environmentId);
      afterCommit(tx, () => {
        this.wakeups.wake(`worker:${workerId}`);
        this.log.info(`Replacing a grown worker: ${step.reason}`, { workerId, environmentId });
      });
    }
    return true;
  }

  private async confirm(tx: Queries, { id: workerId, environmentId }: WorkerRecord, size: Size): Promise<void> {
    await markGrowthApplied(tx, workerId);
    afterCommit(tx, () => {
      this.wakeups.wake(`queue:${environmentId}`);
      this.log.info(`Grew a worker to ${formatMemory(size.memoryMib)}`, { workerId, environmentId });
    });
  }

  private async giveBack(tx: Queries, worker: WorkerRecord, size: Size): Promise<void> {
    const { id: workerId, environmentId } = worker;
    const grownSize = size.memoryMib === worker.size?.memoryMib ? null : size;
    await markShrunk(tx, worker, grownSize);
    await holdReservation(tx, worker, grownSize);
    afterCommit(tx, () =>
      this.log.info(`Shrank a worker to ${formatMemory(size.memoryMib)}`, { workerId, environmentId }),
    );
  }

  private logRefusal(tx: Queries, { id: workerId, environmentId }: WorkerRecord, message: string): void {
    afterCommit(tx, () => this.log.warn(`A worker could not grow: ${message}`, { workerId, environmentId }));
  }

  /** The pool counts a worker by what it uses, and a grown one by its limit, which it was given because it is filling up. */
  private roomOnHost(workerId: string, limitMib: number): number | null {
    const pool = this.runtime.sharedMemory();
    if (pool === undefined) return null;
    const othersMib = pool.workers
      .filter((other) => other.workerId !== workerId)
      .map((other) => this.grantedMib.get(other.workerId) ?? other.grownToMib ?? other.memoryMib)
      .reduce((total, mib) => total + mib, 0);
    return pool.limitMib - othersMib - limitMib;
  }
}

/** Sets the worker's reservation for this grown size, or for none. A side worker keeps what it reserved at its start. */
async function holdReservation(tx: Queries, worker: WorkerRecord, grownSize: Size | null): Promise<void> {
  const own = worker.placement?.size;
  const memoryMib = (grownSize ?? own)?.memoryMib;
  if (memoryMib === undefined) return releaseReservation(tx, worker.id);
  await reserve(tx, worker.id, worker.environmentId, { cpuMillis: own?.cpuMillis ?? 0, memoryMib });
}
