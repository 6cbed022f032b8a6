import { randomUUID } from 'node:crypto';
import type { ClaimedAttempt, Directives, JournalPage, Registered, WaitOutcome } from '@berthage/contracts';
import type { Connection } from './connection.js';
import type { Workflow } from './definitions.js';
import { Execution, type Host } from './execution/execution.js';
import { guardProcess } from './faults/process-guard.js';
import { Outbox } from './outbox.js';
import { OutputSender } from './output-sender.js';
import { descriptionOf, registrationOf } from './registration.js';

/**
 * An invocation soon gives up on reaching the server. The usual cause is a wrong address, and the platform bills for
 * the wait.
 */
const REACH_SERVER_WITHIN_MS = 5000;

export class ServerUnreachable extends Error {}

/** A worker for one attempt. The process is not its own, so it starts no thread, and on a fault only drops the attempt. */
export class Invocation implements Host {
  readonly outputSender = new OutputSender((writes) => this.connection.emit(writes, this.ended.signal));
  private readonly outbox: Outbox;
  onEnded: () => void = () => undefined;
  onFatal: (error: unknown) => void = () => undefined;
  private hasCrashed = false;
  private readonly ended = new AbortController();

  private constructor(
    private readonly connection: Connection,
    readonly limits: Registered,
  ) {
    this.outbox = new Outbox(
      (writes) => connection.send('workerRecord', { writes }, undefined, this.ended.signal),
      (error) => this.onFatal(error),
    );
  }

  static async run(connection: Connection, workflows: ReadonlyMap<string, Workflow>): Promise<void> {
    // A proxy may deliver the request twice, and only one of the two may run the attempt.
    const registration = { ...registrationOf(workflows), instance: randomUUID() };
    const deadline = AbortSignal.timeout(REACH_SERVER_WITHIN_MS);
    const registered = await connection
      .send('workerRegister', registration, undefined, deadline)
      .catch((error: unknown) => {
        throw deadline.aborted ? new ServerUnreachable() : error;
      });
    await connection.describe(registered, descriptionOf(workflows, []));
    const [attempt] = (await connection.send('workerClaim', { slots: 1, received: 0 })).attempts;
    const invocation = new Invocation(connection, registered);
    guardProcess();
    if (attempt) await invocation.execute(attempt, workflows.get(attempt.workflow));
    await connection.leave(invocation.hasCrashed ? 'crashed' : 'drained');
  }

  readJournal(token: string, after: number): Promise<JournalPage> {
    return this.connection.send('workerJournal', { token, after }, undefined, this.ended.signal);
  }

  awaitOutcomes(token: string, after: number, signal: AbortSignal): Promise<WaitOutcome[]> {
    return this.connection.awaitOutcomes(token, after, signal);
  }

  sendWarning(token: string, warning: string): Promise<void> {
    return this.connection.warn(this.limits, token, warning, this.ended.signal);
  }

  /** The process serves other requests too, so only this invocation ends. */
  onExit(_execution: Execution, _end: unknown, isOpen: boolean): void {
    if (!isOpen) return;
    this.hasCrashed = true;
    this.onEnded();
  }

  usageOf(): { runsOnWorker: number } {
    return { runsOnWorker: 1 };
  }

  private async execute(attempt: ClaimedAttempt, workflow: Workflow | undefined): Promise<void> {
    const execution = new Execution(attempt, this, this.outbox);
    try {
      await new Promise<void>((resolve, reject) => {
        [this.onEnded, this.onFatal] = [resolve, reject];
        this.keepLease(execution).catch(reject);
        void execution.run(workflow);
      });
    } finally {
      this.ended.abort();
      execution.notify('STALE_ATTEMPT');
    }
  }

  private async keepLease(execution: Execution): Promise<never> {
    const { concurrency, leaseMs } = this.limits;
    for (let known: Directives = { drain: false, concurrency, cancel: [] }; ;) {
      const heartbeat = { memoryMib: Math.ceil(process.memoryUsage.rss() / 2 ** 20), known };
      const answer = await this.connection.send('workerHeartbeat', heartbeat, leaseMs * 0.4, this.ended.signal);
      known = { drain: answer.drain, concurrency: answer.concurrency, cancel: answer.cancel };
      if (known.cancel.length > 0) execution.notify('CANCEL');
      else if (known.drain) execution.notify('HAND_OVER');
    }
  }
}
