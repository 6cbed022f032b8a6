import { type BeforeApplicationShutdown, Injectable } from '@nestjs/common';
import { DatabaseAddress } from '../database/connection';
import { afterCommit, type Queries } from '../database/database';
import { Log } from '../logging/log';
import { Settings } from '../settings';
import { Tracing } from '../tracing/tracing';
import { type JobQueue, openJobQueue } from './job-queue';
import { Turns } from './turns';

export type JobName = 'reconcile-environment' | 'recover-worker' | 'pulse';

export interface JobOrigin {
  isFromQueue: boolean;
  askedAt: number;
  traceparent?: string | undefined;
}

type Handler = (id: string, origin: JobOrigin) => Promise<void>;

/** A job carries an id and means "look at this now". Losing one costs only the time until the next sweep. */
@Injectable()
export class Jobs implements BeforeApplicationShutdown {
  private readonly handlers = new Map<string, Handler>();
  private readonly turns = new Turns(6);
  private readonly queue: JobQueue;
  private closing = false;

  constructor(
    settings: Settings,
    address: DatabaseAddress,
    private readonly log: Log,
    private readonly tracing: Tracing,
  ) {
    this.queue = openJobQueue(settings, address);
  }

  handle(name: JobName, handler: Handler): void {
    this.handlers.set(name, handler);
  }

  startConsuming(): void {
    this.queue.consume(({ name, data: { id, traceparent }, timestamp }) =>
      this.run(name, id, { isFromQueue: true, askedAt: timestamp, traceparent }),
    );
  }

  /** Never waits for the queue. If it is away, a process that has the handler runs the job itself. */
  enqueue(name: JobName, id: string): void {
    if (this.closing) return;
    // Without keepLastIfActive, a change that came while its job was running would be dropped.
    const deduplication = { id: `${name}-${id}`, keepLastIfActive: true };
    this.queue
      .add(
        name,
        { id, traceparent: this.tracing.traceparent() },
        { deduplication, removeOnComplete: true, removeOnFail: true },
      )
      .catch(() => this.runHere(name, id));
  }

  enqueueAfterCommit(tx: Queries, name: JobName, id: string): void {
    afterCommit(tx, () => this.enqueue(name, id));
  }

  /** Runs a job without the queue, as the sweep does, so that it works whatever state Redis is in. Never rejects. */
  runHere(name: JobName, id: string): Promise<void> {
    return this.run(name, id, { isFromQueue: false, askedAt: Date.now(), traceparent: this.tracing.traceparent() });
  }

  /** Lets the running jobs end, and starts no more. */
  async stopRunning(): Promise<void> {
    this.closing = true;
    await this.turns.idle();
  }

  async beforeApplicationShutdown(): Promise<void> {
    await this.stopRunning();
    await this.queue.close();
  }

  private async run(name: string, id: string, origin: JobOrigin): Promise<void> {
    const handler = this.handlers.get(name);
    if (handler === undefined) return;
    await this.turns.take(`${name}-${id}`, async () => {
      if (this.closing) return;
      const work = (): Promise<void> => handler(id, origin);
      await (name === 'pulse' ? work() : this.tracing.job(name, id, origin.traceparent, work)).catch((error: unknown) =>
        this.log.failure(`${name} failed`, error, { id }),
      );
    });
  }
}
