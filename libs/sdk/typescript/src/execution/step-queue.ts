import { AsyncResource } from 'node:async_hooks';
import type { Step } from './step.js';

/**
 * If no step ends for this long, one more starts. The open steps may be waiting for one that is queued, as a consumer
 * waits for its producer.
 */
const START_ANOTHER_AFTER_MS = 60_000;

/** Starts a run's steps in the order in which they were called, and keeps no more than `maxOpenSteps` of them open. */
export class StepQueue {
  maxOpenSteps = Infinity;
  private readonly waiting: { step: Step; caller: AsyncResource }[] = [];
  private stall: NodeJS.Timeout | undefined;

  constructor(
    private readonly countOpen: () => number,
    private readonly start: (step: Step) => void,
  ) {}

  add(step: Step): void {
    if (this.waiting.length === 0 && this.countOpen() < this.maxOpenSteps) return this.start(step);
    this.waiting.push({ step, caller: new AsyncResource('BerthageStep') });
    this.stall ??= setInterval(() => this.startNext(), START_ANOTHER_AFTER_MS);
  }

  /** Call when a step has ended. */
  advance(): void {
    this.stall?.refresh();
    while (this.waiting.length > 0 && this.countOpen() < this.maxOpenSteps) this.startNext();
  }

  clear(): void {
    this.waiting.length = 0;
    clearInterval(this.stall);
    this.stall = undefined;
  }

  private startNext(): void {
    const next = this.waiting.shift();
    if (this.waiting.length === 0) this.clear();
    next?.caller.runInAsyncScope(() => this.start(next.step));
  }
}
