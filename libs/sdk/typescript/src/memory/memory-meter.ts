import { createHook } from 'node:async_hooks';
import { type MessagePort, receiveMessageOnPort, type Worker } from 'node:worker_threads';
import type { Execution } from '../execution/execution.js';
import { type Owner, ownership } from '../execution/ownership.js';
import type { Step } from '../execution/step.js';
import { hasCgroup, residentBytes, tmpfsBytes, workingSetMib } from '../monitor/cgroup.js';
import type { RunningCode } from '../monitor/running-code.js';
import * as shared from '../monitor/shared.js';
import { type Account, type Kind, type RunMemory } from './account.js';
import { Books } from './books.js';
import { NOTABLE_BYTES } from './collection-policy.js';
import { Collector } from './collector.js';
import { Floors } from './floors.js';
import { type LargeCallListener, listenToLargeCalls } from './large-calls.js';
import { OpenAccounts, openRunOf } from './open-accounts.js';
import { withoutNodesLookup } from './source-maps.js';
import { captureStack, type Stack } from './stacks.js';
import { type GiantCall, StatementWriter } from './statement.js';
import { Thrift } from './thrift.js';

const { MIB } = shared;
const TICK_MS = 500;
/** Reading V8's counters takes a microsecond, so one owner's short callbacks are read together. */
const READ_AFTER_MS = { close: 0.05, thrifty: 4 };
const LONG_STRETCH_MS = 1;
const REVIEW_EVERY_BYTES = 2 * MIB;
/** Each statement wakes the monitor thread, which reports no more often than this anyway. */
const STATEMENTS_PER_LIMIT = 40;
const MAX_UNSTATED_BYTES = 16 * MIB;

/** On the main thread: follows whose code is running, and charges it with what V8 allocates meanwhile. */
export class MemoryMeter implements LargeCallListener {
  private readonly books = new Books(ownBytes());
  private readonly ledger = this.books.ledger;
  private readonly baseMib = workingSetMib();
  private readonly floors: Floors;
  private readonly thrift = new Thrift();
  private readonly statements: StatementWriter;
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
  private nextStatementAt = 0;
  private isClose = false;
  /** The monitor thread knows that no run is open. */
  private isKnownIdle = false;
  /** An interrupt can come in the middle of this class's own code. */
  private isAtWork = false;
  private giantCall: GiantCall | undefined;

  constructor(
    private readonly cells: Int32Array,
    private readonly port: MessagePort,
    private readonly runningCode: RunningCode,
  ) {
    this.floors = new Floors(this.baseMib, Math.max(12, Math.min(shared.limitIn(this.cells) / MIB / 32, 32)));
    this.statements = new StatementWriter(this.books, this.floors, this.baseMib);
    this.collector = new Collector(this.books, this.accounts, this.floors, this.baseMib, cells);
    port.on('message', (bytes: shared.ChildBytes) => this.guarded(() => this.bookChildren(bytes))).unref();
    process.on('worker', this.onThread);
    Reflect.defineProperty(globalThis, Symbol.for(shared.ON_INTERRUPT), {
      value: this.onInterrupt,
      configurable: true,
    });
    listenToLargeCalls(this);
    this.watchClosely(true);
  }

  stop(): void {
    clearInterval(this.timer);
    this.watchClosely(false);
    listenToLargeCalls(undefined);
    process.off('worker', this.onThread);
    Reflect.deleteProperty(globalThis, Symbol.for(shared.ON_INTERRUPT));
    this.port.close();
  }

  begin(executions: readonly Execution[]): void {
    this.guarded(() => {
      this.isKnownIdle = false;
      if (executions.some(({ attempt }) => attempt.recordStarts)) this.watchClosely(true);
      if (!this.isClose) return;
      for (const execution of executions) this.accounts.of({ execution });
      this.state();
    });
  }

  /** The most that the run has held. A buffer that was never written to counts for V8, and not for the worker's peak. */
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
    // By the next turn nothing of the SDK's refers to the run any more.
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
    this.post({ parentage: { mark, token: execution.attempt.token, step: { index, name }, isBlocking } });
  }

  enter(owner: Owner | undefined): void {
    if (!this.isClose) return this.switchThriftily(owner);
    const account = this.accounts.of(owner);
    this.entered.push(account);
    this.thrift.callbacks++;
    this.switchTo(account);
  }

  leave(): void {
    if (!this.isClose) return this.switchThriftily(undefined);
    this.entered.pop();
    this.switchTo(this.entered.at(-1));
  }

  beforeGiantCall(kind: Kind): void {
    this.guarded(() => {
      this.findRunning();
      this.read();
      this.giantCall = { kind, stack: captureStack() };
      this.state();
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
      const stack = this.isClose && this.running.run ? captureStack() : [];
      if (stack.length > 0) this.running.lastRequest = stack;
    });
  }

  onBufferSample(buffer: ArrayBufferLike, bytes: number): void {
    this.guarded(() => {
      if (this.books.bufferSamples.has(buffer)) return;
      this.findRunning();
      const callers = this.giantCall?.stack ?? captureStack();
      const stack = callers.length > 0 ? callers : this.running.lastRequest;
      this.books.bufferSamples.add(buffer, this.running, { stack, bytes });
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

  /** Without the hook, only a long stretch of one owner's code is charged to it, so a light run needs no account. */
  private switchThriftily(next: Owner | undefined): void {
    const [now, { owner }] = [performance.now(), this];
    if (now - this.readAt >= READ_AFTER_MS.thrifty) {
      this.guarded(() => {
        this.books.read(now - this.enteredAt >= LONG_STRETCH_MS ? this.accounts.of(owner) : this.ledger.remains);
        this.readAt = now;
        this.reviewIfDue();
      });
    }
    this.owner = next;
    this.enteredAt = now;
    if (next) this.runningCode.set(next.execution.attempt.token, next.execution.openSteps, next.step?.header);
    else this.runningCode.clear();
  }

  /** With no account, the thread goes back to its event loop. */
  private switchTo(account: Account | undefined): void {
    if (this.isAtWork) return;
    this.isAtWork = true;
    const now = performance.now();
    const isLate = now - this.readAt >= READ_AFTER_MS.close;
    this.running.busyMs += now - this.enteredAt;
    this.enteredAt = now;
    if (isLate || (account && account !== this.unread)) {
      // What a socket has read is allocated just before the callback that gets it.
      const wasIdle = account !== undefined && this.entered.length === 1 && isLate;
      this.books.read(this.unread.current, wasIdle ? account : this.unread.current);
      this.readAt = now;
      this.reviewIfDue();
      if (account?.run) this.books.markBefore(account);
    }
    this.setRunning(account);
    this.isAtWork = false;
  }

  private setRunning(account: Account | undefined): void {
    this.running = account ?? this.ledger.remains;
    // Without the hook, nothing says when other code begins to run.
    if (account || !this.isClose) this.unread = this.running;
    const execution = account?.run?.execution;
    if (execution && openRunOf(execution))
      this.runningCode.set(execution.attempt.token, execution.openSteps, account.step);
    else this.runningCode.clear();
  }

  /** For code that is running, and whose start the hook may not have seen. */
  private findRunning(): void {
    const account = this.accounts.of(ownership.getStore());
    if (account === this.running) return;
    this.watchClosely(true);
    this.enteredAt = performance.now();
    this.setRunning(account);
  }

  private read(stack?: Stack): void {
    this.books.read(this.unread.current, undefined, stack);
    this.readAt = performance.now();
    this.running.busyMs += this.readAt - this.enteredAt;
    this.enteredAt = this.readAt;
  }

  private notePeak(run: RunMemory): void {
    for (let next; this.parents.size > 0 && (next = receiveMessageOnPort(this.port));)
      this.bookChildren(next.message as shared.ChildBytes);
    run.notePeak(run.survival ?? 1);
  }

  private bookChildren(byMark: shared.ChildBytes): void {
    for (const account of this.ledger.accounts) account.children = 0;
    for (const [mark, bytes] of byMark) (this.parents.get(mark)?.current ?? this.ledger.remains).children += bytes;
    for (const run of this.accounts.runs) run.notePeak(run.survival ?? 0);
  }

  private lookAtProcess(): void {
    const bytes = ownBytes();
    this.books.lookAtOtherMemory(bytes);
    if (this.thrift.isRise(bytes)) this.watchClosely(true);
  }

  private tick(): void {
    if (isIdle(this.cells) && this.isKnownIdle && this.ledger.fresh + this.ledger.ended < NOTABLE_BYTES)
      return this.watchClosely(!this.thrift.isCalledFor(this.accounts.endedRuns, this.isClose));
    this.read();
    this.lookAtProcess();
    const isNeeded = [...this.accounts.runs].some(
      (run) => run.execution.attempt.recordStarts || run.total - run.fresh >= NOTABLE_BYTES,
    );
    this.watchClosely(
      !this.thrift.isCalledFor(this.accounts.endedRuns, this.isClose) || isNeeded || this.floors.isRising,
    );
    this.review();
  }

  private watchClosely(isClose: boolean): void {
    if (isClose === this.isClose) return;
    this.isClose = isClose;
    this.entered.length = 0;
    this.owner = undefined;
    if (isClose) {
      this.hook.enable();
      this.books.heapSamples.start();
    } else {
      this.hook.disable();
      this.books.heapSamples.stop();
      this.setRunning(undefined);
    }
  }

  private reviewIfDue(): void {
    const { allocated } = this.books;
    if (allocated >= this.nextReviewAt) this.review(this.isClose && allocated >= this.nextStatementAt);
  }

  /** Collects garbage if that is due, and tells the monitor thread how things stand. */
  private review(isToBeStated = true): void {
    // A review takes the longer the more there is.
    const stride = Math.max(REVIEW_EVERY_BYTES * (this.isClose ? 1 : 4), this.ledger.held / 50);
    this.nextReviewAt = this.books.allocated + stride;
    if (this.ledger.fresh > Math.min(48 * MIB, shared.limitIn(this.cells) / 6)) this.watchClosely(true);
    for (const run of this.accounts.runs) run.notePeak(run.survival ?? 0);
    if (this.collector.isDue(this.isClose)) {
      // A collection takes time, in which a kill may come from elsewhere.
      this.state();
      this.read();
      if (this.collector.collect(this.isClose)) this.statements.forgetSites();
      this.running = this.running.current;
    } else if (!isToBeStated) return;
    this.state();
  }

  private state(): void {
    this.isKnownIdle = isIdle(this.cells);
    this.nextStatementAt =
      this.books.allocated + Math.min(shared.limitIn(this.cells) / STATEMENTS_PER_LIMIT, MAX_UNSTATED_BYTES);
    this.post({ statement: this.statements.write([...this.accounts.runs], this.giantCall) });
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
