import { createHook } from 'node:async_hooks';
import { type MessagePort, receiveMessageOnPort, type Worker } from 'node:worker_threads';
import type { Execution } from '../execution/execution.js';
import { type Owner, ownership } from '../execution/ownership.js';
import type { Step } from '../execution/step.js';
import { hasCgroup, residentBytes, tmpfsBytes, workingSetMib } from '../monitor/cgroup.js';
import { disablePretenuring } from '../monitor/garbage.js';
import type { RunningCode } from '../monitor/running-code.js';
import * as shared from '../monitor/shared.js';
import { type Account, type Kind, type RunMemory } from './account.js';
import { AllocationTracker } from './allocation-tracker.js';
import { NOTABLE_BYTES } from './collection-policy.js';
import { Collector } from './collector.js';
import { Floors } from './floors.js';
import { type LargeCallListener, listenToLargeCalls } from './large-calls.js';
import { OpenAccounts, openRunOf } from './open-accounts.js';
import { withoutNodesLookup } from './source-maps.js';
import { captureStack, type Stack } from './stacks.js';
import { type GiantCall, SummaryWriter } from './summary-writer.js';
import { DetailThrottle } from './detail-throttle.js';

const { MIB } = shared;
const TICK_MS = 500;
/**
 * Reading V8's counters takes a microsecond, so one owner's short callbacks share a reading until this much time has
 * passed.
 */
const READ_AFTER_MS = { detailed: 0.05, coarse: 4 };
const LONG_STRETCH_MS = 1;
const REVIEW_EVERY_BYTES = 2 * MIB;
/**
 * Each summary wakes the monitor thread, so one is sent for each 40th of the limit. The monitor reports no more often
 * than that anyway.
 */
const SUMMARIES_PER_LIMIT = 40;
const MAX_BYTES_BETWEEN_SUMMARIES = 16 * MIB;

/**
 * Follows whose code is running on the main thread, and charges that run with what V8 allocates meanwhile. In detailed
 * mode, an async hook sees every callback. In coarse mode, which `DetailThrottle` chooses on a busy worker, the hook is
 * off.
 */
export class MemoryMeter implements LargeCallListener {
  private readonly tracker = new AllocationTracker(ownBytes());
  private readonly ledger = this.tracker.ledger;
  private readonly baseMib = workingSetMib();
  private readonly floors: Floors;
  private readonly throttle = new DetailThrottle();
  private readonly summaries: SummaryWriter;
  private readonly collector: Collector;
  private readonly accounts = new OpenAccounts(this.ledger, this);
  private readonly parents = new Map<string, Account>();
  private readonly timer = ownership.exit(() => setInterval(() => this.guarded(() => this.tick()), TICK_MS).unref());
  private readonly hook = createHook({
    init: (_, type) => {
      if (type === 'ZLIB' || type === 'FSREQCALLBACK') this.onRequest();
    },
    before: () => this.enter(ownership.getStore()),
    after: () => this.leave(),
  });
  /** The accounts of the callbacks that are running, outermost first. */
  private readonly entered: Account[] = [];
  private running = this.ledger.remains;
  /** Whose code is running, as far as that is known without the hook. */
  private owner: Owner | undefined;
  /** The account whose code has run since the last reading. */
  private unread = this.ledger.remains;
  private enteredAt = 0;
  private readAt = 0;
  private nextReviewAt = 0;
  private nextSummaryAt = 0;
  private isDetailed = false;
  /** Whether the monitor thread has been told that no run is open. */
  private isKnownIdle = false;
  /** Guards against re-entry, since an interrupt can come in the middle of this class's own code. */
  private isAtWork = false;
  private giantCall: GiantCall | undefined;

  constructor(
    private readonly cells: Int32Array,
    private readonly port: MessagePort,
    private readonly runningCode: RunningCode,
  ) {
    this.floors = new Floors(this.baseMib, Math.max(12, Math.min(shared.limitIn(this.cells) / MIB / 32, 32)));
    this.summaries = new SummaryWriter(this.tracker, this.floors, this.baseMib);
    this.collector = new Collector(this.tracker, this.accounts, this.floors, this.baseMib, cells);
    port.on('message', (bytes: shared.ChildBytes) => this.guarded(() => this.chargeChildren(bytes))).unref();
    process.on('worker', this.onThread);
    Reflect.defineProperty(globalThis, Symbol.for(shared.ON_INTERRUPT), {
      value: this.onInterrupt,
      configurable: true,
    });
    listenToLargeCalls(this);
    disablePretenuring();
    this.setDetailed(true);
  }

  stop(): void {
    clearInterval(this.timer);
    this.setDetailed(false);
    listenToLargeCalls(undefined);
    process.off('worker', this.onThread);
    Reflect.deleteProperty(globalThis, Symbol.for(shared.ON_INTERRUPT));
    this.port.close();
  }

  begin(executions: readonly Execution[]): void {
    this.guarded(() => {
      this.isKnownIdle = false;
      if (executions.some(({ attempt }) => attempt.recordStarts)) this.setDetailed(true);
      if (!this.isDetailed) return;
      for (const execution of executions) this.accounts.of({ execution });
      this.sendSummary();
    });
  }

  /**
   * The most that the run has held. It is capped at the worker's peak, because V8 also counts a buffer that was never
   * written to.
   */
  peakMibOf(execution: Execution, workerPeakMib = Infinity): number {
    const run = openRunOf(execution);
    if (run === undefined) return 0;
    this.guarded(() => this.notePeak(run));
    const mostMib = hasCgroup || this.parents.size === 0 ? workerPeakMib : Infinity;
    return Math.min(Math.ceil(run.peak / MIB), mostMib);
  }

  end(execution: Execution): void {
    const run = openRunOf(execution);
    const isNotable = run && run.total >= NOTABLE_BYTES;
    this.guarded(() => this.accounts.end(execution));
    for (const [mark, account] of this.parents) if (account.run === run) this.parents.delete(mark);
    // The review waits for the next turn of the event loop, when the SDK no longer refers to the run and its memory can
    // be collected.
    if (isNotable) setImmediate(() => this.guarded(() => this.review()));
  }

  endStep(step: Step): void {
    const { account } = step;
    if (account?.run === undefined || account.hasEnded) return;
    const { run } = account;
    this.guarded(() => {
      if (this.parents.size > 0 || account.total >= MIB) this.notePeak(run);
      this.ledger.close(account);
    });
  }

  /** Call before the step starts a process. */
  expectChild(execution: Execution, step: Step, mark: string, isBlocking: boolean): void {
    const account = this.accounts.of({ execution, step });
    if (openRunOf(execution) === undefined) return;
    this.parents.set(mark, account);
    const { index, name } = step.header;
    this.post({ childOwner: { mark, token: execution.attempt.token, step: { index, name }, isBlocking } });
  }

  enter(owner: Owner | undefined): void {
    if (!this.isDetailed) return this.switchCoarsely(owner);
    const account = this.accounts.of(owner);
    this.entered.push(account);
    this.throttle.callbacks++;
    this.switchTo(account);
  }

  leave(): void {
    if (!this.isDetailed) return this.switchCoarsely(undefined);
    this.entered.pop();
    this.switchTo(this.entered.at(-1));
  }

  beforeGiantCall(kind: Kind): void {
    this.guarded(() => {
      this.findRunning();
      this.read();
      // The call before this one may have filled its buffer since the last look.
      this.lookAtProcess();
      this.giantCall = { kind, stack: captureStack() };
      this.sendSummary();
    });
  }

  afterGiantCall(): void {
    this.guarded(() => {
      this.read(this.giantCall?.stack);
      this.giantCall = undefined;
      this.review();
    });
  }

  onRequest(): void {
    this.guarded(() => {
      const stack = this.isDetailed && this.running.run ? captureStack() : [];
      if (stack.length > 0) this.running.lastRequest = stack;
    });
  }

  onBufferSample(buffer: ArrayBufferLike, bytes: number): void {
    this.guarded(() => {
      if (this.tracker.bufferSamples.has(buffer)) return;
      this.findRunning();
      const callers = this.giantCall?.stack ?? captureStack();
      const stack = callers.length > 0 ? callers : this.running.lastRequest;
      this.tracker.bufferSamples.add(buffer, this.running, { stack, bytes });
      this.read(stack);
      Atomics.add(this.cells, shared.SAMPLED_KIB, bytes / 1024);
      if (this.giantCall === undefined) this.reviewIfDue();
    });
  }

  private readonly onInterrupt = (): void => {
    Atomics.add(this.cells, shared.INTERRUPTS, 1);
    this.guarded(() => {
      const stack = this.giantCall?.stack ?? captureStack();
      // Between callbacks, the context may still be that of the last one.
      if (stack.length > 0) this.findRunning();
      this.read(stack);
      this.lookAtProcess();
      withoutNodesLookup(() => this.review());
    });
  };

  private readonly onThread = (thread: Worker): void => {
    const account = this.accounts.of(ownership.getStore());
    account.threads++;
    thread.once('exit', () => account.current.threads--);
  };

  /**
   * Switches owners in coarse mode. Only a long stretch of one owner's code is charged to it, so a light run needs no
   * account.
   */
  private switchCoarsely(next: Owner | undefined): void {
    const [now, { owner }] = [performance.now(), this];
    if (now - this.readAt >= READ_AFTER_MS.coarse) {
      this.guarded(() => {
        this.tracker.read(now - this.enteredAt >= LONG_STRETCH_MS ? this.accounts.of(owner) : this.ledger.remains);
        this.readAt = now;
        this.reviewIfDue();
      });
    }
    this.owner = next;
    this.enteredAt = now;
    if (next) this.runningCode.set(next.execution.attempt.token, next.execution.openSteps, next.step?.header);
    else this.runningCode.clear();
  }

  /** Switches accounts in detailed mode. Undefined means that the thread goes back to its event loop. */
  private switchTo(account: Account | undefined): void {
    if (this.isAtWork) return;
    this.isAtWork = true;
    const now = performance.now();
    const isLate = now - this.readAt >= READ_AFTER_MS.detailed;
    this.running.busyMs += now - this.enteredAt;
    this.enteredAt = now;
    if (isLate || (account && account !== this.unread)) {
      // Node allocates what a socket has read just before the callback that gets it, so those buffers are charged to
      // that callback.
      const wasIdle = account !== undefined && this.entered.length === 1 && isLate;
      this.tracker.read(this.unread.current, wasIdle ? account : this.unread.current);
      this.readAt = now;
      this.reviewIfDue();
      if (account?.run) this.tracker.markBefore(account);
    }
    this.setRunning(account);
    this.isAtWork = false;
  }

  private setRunning(account: Account | undefined): void {
    this.running = account ?? this.ledger.remains;
    // Without the hook, nothing says when other code begins to run.
    if (account || !this.isDetailed) this.unread = this.running;
    const execution = account?.run?.execution;
    if (execution && openRunOf(execution))
      this.runningCode.set(execution.attempt.token, execution.openSteps, account.step);
    else this.runningCode.clear();
  }

  /** Finds the account of the running code from its async context, in case the hook did not see that code start. */
  private findRunning(): void {
    const account = this.accounts.of(ownership.getStore());
    if (account === this.running) return;
    this.setDetailed(true);
    this.enteredAt = performance.now();
    this.setRunning(account);
  }

  private read(stack?: Stack): void {
    this.tracker.read(this.unread.current, undefined, stack);
    this.readAt = performance.now();
    this.running.busyMs += this.readAt - this.enteredAt;
    this.enteredAt = this.readAt;
  }

  private notePeak(run: RunMemory): void {
    for (let next; this.parents.size > 0 && (next = receiveMessageOnPort(this.port));)
      this.chargeChildren(next.message as shared.ChildBytes);
    run.notePeak(run.survival ?? 1);
  }

  private chargeChildren(byMark: shared.ChildBytes): void {
    for (const account of this.ledger.accounts) account.children = 0;
    for (const [mark, bytes] of byMark) (this.parents.get(mark)?.current ?? this.ledger.remains).children += bytes;
    for (const run of this.accounts.runs) run.notePeak(run.survival ?? 0);
  }

  private lookAtProcess(): void {
    const bytes = ownBytes();
    this.tracker.lookAtOtherMemory(bytes);
    if (this.throttle.isRise(bytes)) this.setDetailed(true);
  }

  private tick(): void {
    if (isIdle(this.cells) && this.isKnownIdle && this.ledger.fresh + this.ledger.ended < NOTABLE_BYTES)
      return this.setDetailed(!this.throttle.shouldThrottle(this.accounts.endedRuns, this.isDetailed));
    this.read();
    this.lookAtProcess();
    const isNeeded = [...this.accounts.runs].some(
      (run) => run.execution.attempt.recordStarts || run.total - run.fresh >= NOTABLE_BYTES,
    );
    this.setDetailed(
      !this.throttle.shouldThrottle(this.accounts.endedRuns, this.isDetailed) || isNeeded || this.floors.isRising,
    );
    this.review();
  }

  private setDetailed(isDetailed: boolean): void {
    if (isDetailed === this.isDetailed) return;
    this.isDetailed = isDetailed;
    this.entered.length = 0;
    this.owner = undefined;
    if (isDetailed) {
      this.hook.enable();
      this.tracker.heapSamples.start();
    } else {
      this.hook.disable();
      this.tracker.heapSamples.stop();
      this.setRunning(undefined);
    }
  }

  private reviewIfDue(): void {
    const { allocated } = this.tracker;
    if (allocated >= this.nextReviewAt) this.review(this.isDetailed && allocated >= this.nextSummaryAt);
  }

  /** Collects garbage if that is due, and tells the monitor thread how things stand. */
  private review(isSummaryDue = true): void {
    // A review takes longer with more memory, so the reviews then come further apart.
    const stride = Math.max(REVIEW_EVERY_BYTES * (this.isDetailed ? 1 : 4), this.ledger.held / 50);
    this.nextReviewAt = this.tracker.allocated + stride;
    if (this.ledger.fresh > Math.min(48 * MIB, shared.limitIn(this.cells) / 6)) this.setDetailed(true);
    for (const run of this.accounts.runs) run.notePeak(run.survival ?? 0);
    if (this.collector.isDue(this.isDetailed)) {
      // The summary goes out first, because the worker could be killed during the collection.
      this.sendSummary();
      this.read();
      if (this.collector.collect(this.isDetailed)) this.summaries.forgetSites();
      this.running = this.running.current;
    } else if (!isSummaryDue) return;
    this.sendSummary();
  }

  private sendSummary(): void {
    this.isKnownIdle = isIdle(this.cells);
    this.nextSummaryAt =
      this.tracker.allocated + Math.min(shared.limitIn(this.cells) / SUMMARIES_PER_LIMIT, MAX_BYTES_BETWEEN_SUMMARIES);
    this.post({ summary: this.summaries.write([...this.accounts.runs], this.giantCall) });
  }

  private post(message: shared.ToReporter): void {
    this.port.postMessage(message);
  }

  private guarded(work: () => unknown): void {
    if (this.isAtWork) return;
    this.isAtWork = true;
    try {
      work();
    } finally {
      this.isAtWork = false;
    }
  }
}

const isIdle = (cells: Int32Array): boolean => Atomics.load(cells, shared.IS_BUSY) === 0;

function ownBytes(): number {
  return residentBytes() + (tmpfsBytes() ?? 0);
}
