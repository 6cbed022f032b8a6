import type { Worker as Thread } from 'node:worker_threads';
import type {
  AttemptWrite,
  ClaimedAttempt,
  Directives,
  JournalPage,
  Recorded,
  Registered,
  WaitOutcome,
} from '@berthage/contracts';
import { ArraySet } from './array-set.js';
import type { Address, Connection } from './connection.js';
import type { Workflow } from './definitions.js';
import { Execution, type Host } from './execution/execution.js';
import { type EndProcess, exitProcess } from './faults/exits.js';
import type { Guarded } from './faults/process-guard.js';
import { finishLinesOf } from './logs/mark-output.js';
import type { MemoryMeter } from './memory/memory-meter.js';
import { dieIfAChildWasKilled, workingSetMib } from './monitor/cgroup.js';
import { Monitor } from './monitor/monitor.js';
import { type Usage, UsageMeter } from './monitor/usage-meter.js';
import { Outbox } from './outbox.js';
import { OutputSender } from './output-sender.js';
import { descriptionOf } from './registration.js';

/** The server answers a claim within 20 s. */
const CLAIM_TIMEOUT_MS = 25_000;

/** With more runs than this, half of them work while the other half's results are being committed. */
const RUNS_FOR_ONE_OUTBOX = 12;

/** Claims runs while it has room for them, until it is drained. */
export class Worker implements Host, Guarded {
  readonly outputSender = new OutputSender((writes) => this.connection.emit(writes));
  private readonly outboxes: readonly [Outbox, Outbox];
  private begun = 0;
  private readonly monitor: Monitor;
  private readonly executions = new ArraySet<Execution>();
  private readonly meter: UsageMeter;
  private readonly draining = new AbortController();
  private readonly ended = new AbortController();
  private directives: Directives;
  private onChange = (): void => undefined;
  /** Set when a run has called `process.exit`, which takes effect once its neighbours have been handed over. */
  private endProcess: EndProcess | undefined;
  private failure: { error: unknown } | undefined;

  /** A worker that the server has given up on must not go on acting in the world. */
  readonly onFatal = (error: unknown): never => {
    const message = error instanceof Error ? error.message : String(error);
    // Only the message survives the way from the monitor's thread.
    const graceIsOver = this.draining.signal.aborted && message.includes('(UNAUTHENTICATED)');
    console.error(`berthage: ${graceIsOver ? 'the time to drain is over; the open runs go on elsewhere' : message}`);
    return exitProcess(graceIsOver ? 0 : 1);
  };

  constructor(
    address: Address,
    monitorThread: Thread,
    private readonly connection: Connection,
    readonly limits: Registered,
    private readonly workflows: ReadonlyMap<string, Workflow>,
  ) {
    this.directives = { drain: false, concurrency: limits.concurrency, cancel: [] };
    const record = (writes: AttemptWrite[]): Promise<Recorded> => {
      dieIfAChildWasKilled();
      return connection.send('workerRecord', { writes });
    };
    this.outboxes = [new Outbox(record, this.onFatal), new Outbox(record, this.onFatal)];
    this.monitor = new Monitor(monitorThread, address, limits, (directives) => this.obey(directives), this.onFatal);
    this.meter = new UsageMeter(this.monitor);
  }

  async work(): Promise<void> {
    const { signal } = this.draining;
    // The thread's own memory belongs to the base.
    await this.monitor.isWatching;
    const description = descriptionOf(this.workflows, this.monitor.features);
    await this.connection.describe(this.limits, { ...description, baseMib: workingSetMib() });
    await this.connection.useChannels(this.limits);
    for (let received = 0; !signal.aborted;) {
      // The server takes off the runs that are here when it answers, so slots that come free during the wait are filled too.
      const slots = this.directives.concurrency;
      if (this.executions.size >= slots) {
        await this.nextChange();
        continue;
      }
      // If a drain cuts off a claim that had been granted, the server takes those runs back when this worker exits.
      const claim = await this.connection
        .send('workerClaim', { slots, received }, CLAIM_TIMEOUT_MS, signal)
        .catch((error: unknown) => {
          if (!signal.aborted) this.onFatal(error);
        });
      if (claim === undefined) break;
      received = claim.received;
      this.begin(claim.attempts);
      if (claim.drain) this.drain();
      // What the new runs report goes out first, and the next claim while that is being committed.
      await new Promise(setImmediate);
    }
    while (this.executions.size > 0) await this.nextChange();
    this.ended.abort();
    this.connection.closeChannels();
    await this.monitor.stop();
    if (this.isUnwatched) await this.connection.leave(this.endProcess ? 'crashed' : 'drained');
    // After a drain, an exit with 0 would pass for a planned one, and the run would be tried again for ever.
    this.endProcess?.(1);
    if (this.failure) throw this.failure.error;
  }

  get memory(): MemoryMeter | undefined {
    return this.monitor.memory;
  }

  get hasRuns(): boolean {
    return this.executions.size > 0;
  }

  drain(): void {
    if (this.draining.signal.aborted) return;
    if (this.isUnwatched) this.announceDrain();
    this.draining.abort();
    for (const execution of this.executions) execution.notify('HAND_OVER');
    this.onChange();
  }

  /** The server has to be told, so that it starts a replacement meanwhile. `drain` tells it for an unwatched worker. */
  drainUnasked(): void {
    if (!this.isUnwatched && !this.draining.signal.aborted && this.limits.features?.includes('drain'))
      this.announceDrain();
    this.drain();
  }

  retire(): void {
    // Berthage replaces a managed worker that leaves. Another supervisor may restart only a process that failed.
    if (this.isUnwatched) this.failure ??= { error: new Error("A run's fault may have left this process unsound.") };
    this.drainUnasked();
  }

  failAfterDrain(error: unknown): void {
    this.failure ??= { error };
    this.retire();
  }

  onExit(execution: Execution, end: EndProcess, isOpen: boolean): void {
    // After `serve`, the call may come from a callback of a pool or a server that some run happened to open.
    if (this.ended.signal.aborted || (isOpen && this.executions.size === 1))
      end(isOpen && this.draining.signal.aborted ? 1 : 0);
    if (isOpen) {
      this.endProcess ??= end;
      this.onEnded(execution);
    }
    this.retire();
  }

  sendWarning(token: string, warning: string): Promise<void> {
    return this.connection.warn(this.limits, token, warning);
  }

  readJournal(token: string, after: number): Promise<JournalPage> {
    return this.connection.send('workerJournal', { token, after });
  }

  awaitOutcomes(token: string, after: number, signal: AbortSignal): Promise<WaitOutcome[]> {
    return this.connection.awaitOutcomes(token, after, signal);
  }

  usageOf(execution: Execution): Partial<Usage> {
    const usage = this.meter.usageOf(execution.attempt.token);
    usage.ownMemoryMib = this.memory?.peakMibOf(execution, usage.peakMemoryMib);
    // Its successor may arrive before the answer to its end does, and the two are no neighbours.
    this.meter.end(execution.attempt.token);
    return usage;
  }

  onEnded(execution: Execution): void {
    this.executions.delete(execution);
    finishLinesOf(execution.attempt.runId);
    this.meter.end(execution.attempt.token);
    this.memory?.end(execution);
    if (this.executions.size === 0) this.monitor.setBusy(false);
    this.onChange();
  }

  /** No runtime watches a customer's worker, so it tells the server itself when it drains and when it ends. */
  private get isUnwatched(): boolean {
    return this.limits.hosting !== 'managed';
  }

  private announceDrain(): void {
    this.connection.send('workerDrain', {}, undefined, this.ended.signal).catch(() => undefined);
  }

  private begin(attempts: readonly ClaimedAttempt[]): void {
    if (attempts.length === 0) return;
    this.monitor.setBusy(true);
    const isBusy = this.executions.size + attempts.length > RUNS_FOR_ONE_OUTBOX;
    const executions = attempts.map(
      (attempt) => new Execution(attempt, this, this.outboxes[isBusy && this.begun++ % 2 === 1 ? 1 : 0]),
    );
    for (const execution of executions) this.executions.add(execution);
    this.meter.begin(attempts.map(({ token }) => token));
    this.memory?.begin(executions);

    for (const execution of executions) {
      const { token, workflow } = execution.attempt;
      if (this.draining.signal.aborted || this.directives.cancel.includes(token)) execution.notify('HAND_OVER');
      else void execution.run(this.workflows.get(workflow));
    }
  }

  private obey(directives: Directives): void {
    this.directives = directives;
    for (const execution of this.executions)
      if (directives.cancel.includes(execution.attempt.token)) execution.notify('CANCEL');
    if (directives.drain) this.drain();
    this.onChange();
  }

  private nextChange(): Promise<void> {
    return new Promise((resolve) => (this.onChange = resolve));
  }
}
