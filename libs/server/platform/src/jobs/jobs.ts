import { type BeforeApplicationShutdown, Injectable } from '@nestjs/common';
import type { Job, JobsOptions } from 'bullmq';
import { LRUCache } from 'lru-cache';
import { DatabaseAddress } from '../database/connection';
import { afterCommit, type Queries, type Slot } from '../database/database';
import { Log } from '../logging/log';
import { Settings } from '../settings';
import { Tracing } from '../tracing/tracing';
import { delayedJob, immediateJob, type JobData, type JobName, keyOf, retryJob } from './job-options';
import { JOBS_AT_ONCE, type JobQueue, openJobQueue } from './job-queue';
import { JobSlots } from './job-slots';

/** A frozen Redis refuses nothing, so a queue that has not answered by then counts as away. */
const ADD_TIMEOUT_MS = 1000;
/** A broken queue fails every job, and the worker's every poll. */
const LOG_ERRORS_EVERY_MS = 60_000;

export interface JobOrigin {
  isFromQueue: boolean;
  askedAt: number;
  traceparent?: string | undefined;
}

/**
 * It throws to be retried. It may run twice, even at the same time, so it locks what it changes. It gives `slot` to its
 * transaction, so that it waits for a lock only after it has made room for other jobs.
 */
type Handler = (id: string, origin: JobOrigin, slot: Slot) => Promise<void>;

/**
 * A job carries an id and means "look at this now". BullMQ delivers, delays and retries it, and nobody waits for BullMQ.
 * While the queue is away, the process that has the handlers runs its jobs itself, and the sweep finds all others.
 */
@Injectable()
export class Jobs implements BeforeApplicationShutdown {
  /** Set in the process that has the handlers, from the first sign of trouble until the queue delivers a job again. */
  isQueueAway = false;
  queueReturnedAt = 0;
  lastDeliveryAt = Date.now();
  /** Hears how long each job ran, whether or not it succeeded. */
  onEnded: ((name: string, ms: number) => void) | undefined;
  private readonly queue: JobQueue;
  private readonly handlers = new Map<string, Handler>();
  /** Jobs from the queue and jobs without it share one limit, since they share the database's connections. */
  private readonly slots = new JobSlots(JOBS_AT_ONCE);
  private readonly runningWithoutQueue = new Set<string>();
  private readonly delayedUntil = new LRUCache<string, number>({ max: 10_000 });
  private errorLoggedAt = 0;
  private closing = false;

  constructor(
    settings: Settings,
    address: DatabaseAddress,
    private readonly log: Log,
    private readonly tracing: Tracing,
  ) {
    this.queue = openJobQueue(settings, address, (error) => this.logQueueError(error));
  }

  handle(name: JobName, handler: Handler): void {
    this.handlers.set(name, handler);
  }

  /** Only for the controller that holds the lock, so any job that is active at this moment belongs to a dead one. */
  startConsuming(): void {
    this.lastDeliveryAt = Date.now();
    const consume = (): void => {
      if (!this.closing) this.queue.consume((job) => this.process(job));
    };
    this.takeOverActiveJobs().then(consume, consume);
  }

  enqueue(name: JobName, id: string): void {
    const data = { id, traceparent: this.tracing.traceparent() };
    if (this.isQueueAway) void this.runWithoutQueue(name, id);
    // The pulse goes on trying the queue, which is how its return is noticed.
    if (!this.isQueueAway || name === 'pulse')
      void this.add(name, data, immediateJob(name, id), () => void this.runWithoutQueue(name, id));
  }

  enqueueAfterCommit(tx: Queries, name: JobName, id: string): void {
    afterCommit(tx, () => this.enqueue(name, id));
  }

  /** Replaces the time that was asked for before. While the queue is away, the sweep stands in for delayed jobs. */
  enqueueAt(name: JobName, id: string, time: number): void {
    if (this.isQueueAway) return;
    this.delayedUntil.set(keyOf(name, id), time);
    void this.add(name, { id, kind: 'delayed' }, delayedJob(name, id, time - Date.now()));
  }

  /** Whether this process has asked for a delayed job that is still to come, and within `ms`. */
  isDueWithin(name: JobName, id: string, ms: number): boolean {
    const dueInMs = (this.delayedUntil.get(keyOf(name, id)) ?? 0) - Date.now();
    return !this.isQueueAway && dueInMs > 0 && dueInMs <= ms;
  }

  /** Does nothing if the job is running this way already, and retries nothing: the sweep asks again. Never rejects. */
  async runWithoutQueue(name: JobName, id: string): Promise<void> {
    const key = keyOf(name, id);
    if (this.runningWithoutQueue.has(key)) return;
    this.runningWithoutQueue.add(key);
    const origin = { isFromQueue: false, askedAt: Date.now(), traceparent: this.tracing.traceparent() };
    await this.run(name, id, origin).catch(() => undefined);
    this.runningWithoutQueue.delete(key);
  }

  /** Lets the running jobs end, and starts no more. */
  async stopRunning(): Promise<void> {
    this.closing = true;
    await this.slots.drained();
  }

  async beforeApplicationShutdown(): Promise<void> {
    await this.stopRunning();
    await this.queue.close();
  }

  private async process({ name, data: { id, kind, traceparent }, timestamp }: Job<JobData>): Promise<void> {
    if (this.isQueueAway) {
      this.isQueueAway = false;
      this.queueReturnedAt = Date.now();
      this.delayedUntil.clear();
    }
    this.lastDeliveryAt = Date.now();
    // A delayed job is sent on as an immediate one, so that it does not run beside another job of its id.
    if (kind === 'delayed') return this.add(name, { id }, immediateJob(name, id));
    await this.run(name, id, { isFromQueue: true, askedAt: timestamp, traceparent }, () => {
      if (kind !== 'retry') void this.add(name, { id, kind: 'retry', traceparent }, retryJob(name, id));
    });
  }

  /** It resolves early if the job leaves its slot. `onFailure` hears of a failure after that too. */
  private async run(name: string, id: string, origin: JobOrigin, onFailure?: () => void): Promise<void> {
    const handler = this.handlers.get(name);
    if (handler === undefined) return;
    const job = async (slot: Slot): Promise<void> => {
      if (this.closing) return;
      const work = (): Promise<void> => handler(id, origin, slot);
      const startedAt = performance.now();
      try {
        await (name === 'pulse' ? work() : this.tracing.job(name, id, origin.traceparent, work));
      } catch (error) {
        this.log.failure(`${name} failed`, error, { id });
        onFailure?.();
        throw error;
      } finally {
        this.onEnded?.(name, performance.now() - startedAt);
      }
    };
    await this.slots.run(keyOf(name, id), job, () => this.enqueue(name as JobName, id));
  }

  /** Never rejects. */
  private async add(name: string, data: JobData, options: JobsOptions, fallBack?: () => void): Promise<void> {
    if (this.closing) return;
    const giveUp = (): void => {
      this.isQueueAway = this.handlers.size > 0;
      fallBack?.();
    };
    const timeout = setTimeout(giveUp, ADD_TIMEOUT_MS).unref();
    await this.queue.add(name, data, options).catch(giveUp);
    clearTimeout(timeout);
  }

  private logQueueError({ message }: Error): void {
    if (this.closing || Date.now() - this.errorLoggedAt < LOG_ERRORS_EVERY_MS) return;
    this.errorLoggedAt = Date.now();
    this.log.warn('The job queue failed. No work is lost, but some may start late', { cause: message });
  }

  /** BullMQ takes seconds to notice that a job's process has died, and until then the job would hold up all others of its id. */
  private async takeOverActiveJobs(): Promise<void> {
    for (const job of await this.queue.activeJobs()) {
      await job.removeDeduplicationKey();
      await this.add(job.name, { id: job.data.id }, immediateJob(job.name, job.data.id));
    }
  }
}
