import { NOTABLE_BYTES } from './collection-policy.js';

/** From about these rates on, following every callback would cost more than a hundredth of a core. */
const MAX_RUNS_PER_SECOND = 30;
const MAX_CALLBACKS_PER_SECOND = 20_000;
/**
 * After a burst of runs, measuring stays coarse for this long. Otherwise each burst would pay for detailed measuring
 * until its rate had been noticed, and V8 would compile the busiest code again after each switch.
 */
const NEXT_BURST_WITHIN_MS = 60_000;
const CALM_AFTER_MS = 2000;
/**
 * Callbacks are not counted in coarse mode, so after this long the meter returns to detailed mode to count them again.
 */
const RECOUNT_AFTER_MS = 20_000;
const IDLE_UTILIZATION = 0.2;

/**
 * Decides when detailed measuring is not worth its cost: while the worker is very busy, and its memory is not rising.
 */
export class DetailThrottle {
  callbacks = 0;
  private last = { at: performance.now(), endedRuns: 0, loop: performance.eventLoopUtilization() };
  private highest = 0;
  private roseAt = -Infinity;
  private burstAt = -Infinity;
  private countedAt = 0;

  isRise(bytes: number): boolean {
    // A steady load swings by less than this. After a larger fall, rises are measured from the new level.
    if (bytes < this.highest - 8 * NOTABLE_BYTES) this.highest = bytes;
    if (bytes < this.highest + NOTABLE_BYTES) return false;
    [this.highest, this.roseAt] = [bytes, performance.now()];
    return true;
  }

  shouldThrottle(endedRuns: number, isDetailed: boolean): boolean {
    const [now, { last, callbacks }] = [performance.now(), this];
    this.last = { at: now, endedRuns, loop: performance.eventLoopUtilization() };
    this.callbacks = 0;
    if (isDetailed) this.countedAt = now;
    const seconds = (now - last.at) / 1000;
    if ((endedRuns - last.endedRuns) / seconds > MAX_RUNS_PER_SECOND) this.burstAt = now;
    if (now - this.roseAt < CALM_AFTER_MS) return false;
    if (now - this.burstAt < NEXT_BURST_WITHIN_MS) return true;
    if (isDetailed) return callbacks / seconds > MAX_CALLBACKS_PER_SECOND;
    const { utilization } = performance.eventLoopUtilization(this.last.loop, last.loop);
    return utilization > IDLE_UTILIZATION && now - this.countedAt < RECOUNT_AFTER_MS;
  }
}
