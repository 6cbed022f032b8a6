import type { WaitOutcome } from '@berthage/contracts';
import type { Step } from './step.js';

/** A wait that ends within this time keeps its run on the worker. */
const SHORT_WAIT_MS = 500;
/** A run stays on its worker for this long after a short wait's deadline, for the outcome to arrive. */
const LATE_OUTCOME_MS = 1000;
/**
 * A run stays for this long after a result, since the workflow may be busy in its own code before it makes its next
 * call.
 */
const OWN_CODE_MS = 500;
/** However many outcomes arrive, a run that makes no new call leaves after this time. */
const MAX_STAY_MS = 1500;
/** For a shorter stay it is not worth asking the server for outcomes. */
const MIN_STAY_MS = 20;

export interface WaitsSetup {
  awaitOutcomes: (after: number, signal: AbortSignal) => Promise<WaitOutcome[]>;
  /** Whether a step is open. */
  isBusy: () => boolean;
  lastPosition: () => number;
  onLeave: (replayMs: number) => void;
  onError: (error: unknown) => void;
}

interface OpenWait {
  step: Step;
  onEnd: (outcome: WaitOutcome) => void;
}

/** An attempt's open waits. The server decides how each ends. This takes those outcomes, and decides when the run leaves. */
export class Waits {
  /** How long this attempt's replay took, which is about what leaving will cost. */
  replayMs = 0;
  private readonly open = new Map<number, OpenWait>();
  /** For each short wait, until when the run stays for it. */
  private readonly short = new Map<number, number>();
  /**
   * The outcomes that are not yet delivered, newest first. One stays here until the workflow has made its call, and
   * holds back those that came after it.
   */
  private received: WaitOutcome[] = [];
  private lastNumber = 0;
  private newest: { step: Step; isNew: boolean } | undefined;
  private lastCallAt = 0;
  private lastResultAt = 0;
  private listening: AbortController | undefined;
  private timer: NodeJS.Timeout | undefined;
  private isReviewDue = false;

  constructor(private readonly setup: WaitsSetup) {}

  /** `isNew` is false for a wait that an earlier attempt began. */
  add(step: Step, dueInMs: number | null | undefined, isNew: boolean, onEnd: OpenWait['onEnd']): void {
    const { index } = step.header;
    this.open.set(index, { step, onEnd });
    this.newest = { step, isNew };
    this.lastCallAt = this.lastResultAt = performance.now();
    if ((dueInMs ?? Infinity) <= SHORT_WAIT_MS)
      this.short.set(index, this.lastCallAt + Math.max(0, dueInMs ?? 0) + LATE_OUTCOME_MS);
    this.reviewSoon();
  }

  afterStep({ wait }: Step): void {
    if (this.open.size === 0) return;
    this.lastResultAt = performance.now();
    if (wait === undefined) this.lastCallAt = this.lastResultAt;
    this.reviewSoon();
  }

  close(): void {
    this.open.clear();
    clearTimeout(this.timer);
    this.listening?.abort();
  }

  /** Reviews the waits after the workflow has run as far as it can. */
  private reviewSoon(): void {
    if (this.isReviewDue) return;
    this.isReviewDue = true;
    setImmediate(() => {
      this.isReviewDue = false;
      this.review();
    });
  }

  private review(): void {
    clearTimeout(this.timer);
    this.handOver();
    if (this.open.size === 0) return;
    if (!this.setup.isBusy()) {
      const stayMs = this.leaveAt() - performance.now();
      if (stayMs < MIN_STAY_MS) return this.setup.onLeave(Math.round(this.replayMs));
      this.timer = setTimeout(() => this.review(), Math.min(stayMs, OWN_CODE_MS));
    }
    if (this.listening === undefined)
      this.listen((this.listening = new AbortController()).signal).catch(this.setup.onError);
  }

  private leaveAt(): number {
    // A workflow that awaits none of its waits is busy in its own code, and may yet call the step that asks for the signal.
    if (!this.isAnyAwaited()) return Infinity;
    const { newest } = this;
    const isStuckAtNewest = newest?.step.isAwaited && newest.step.header.calledAfter === this.setup.lastPosition();
    // Staying for as long as a replay takes keeps a long loop of quick waits from being replayed once for each.
    const stayMs = isStuckAtNewest ? (newest.isNew ? this.replayMs : 0) : OWN_CODE_MS;
    let leaveAt = Math.min(this.lastResultAt + stayMs, this.lastCallAt + MAX_STAY_MS);
    for (const until of this.short.values()) leaveAt = Math.max(leaveAt, until);
    return leaveAt;
  }

  private isAnyAwaited(): boolean {
    for (const { step } of this.open.values()) if (step.isAwaited) return true;
    return false;
  }

  private async listen(signal: AbortSignal): Promise<void> {
    try {
      while (this.open.size > 0) {
        const outcomes = await this.setup.awaitOutcomes(this.lastNumber, signal);
        this.lastNumber = outcomes.at(-1)?.number ?? this.lastNumber;
        this.received = [...outcomes.reverse(), ...this.received];
        this.handOver();
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      this.listening = undefined;
    }
  }

  private handOver(): void {
    for (let outcome, wait; (outcome = this.received.at(-1)) && (wait = this.open.get(outcome.index));) {
      this.received.pop();
      this.open.delete(outcome.index);
      this.short.delete(outcome.index);
      wait.onEnd(outcome);
    }
  }
}
