import type { MemoryReport } from '@berthage/contracts';
import { MIB } from '../monitor/shared.js';
import type { Account } from './account.js';

const MAX_FLOORS = 32;
const RISE_MIB = 3;
const MIN_RUNS_BETWEEN = 5;

/**
 * A floor is the memory that stayed after a full collection, with the number of runs that had ended by then. The server
 * tells a leak from a cache by how the floors rise.
 */
export class Floors {
  list: MemoryReport['floors'];
  private outsideV8 = 0;

  /** `notableMib` is how far above the base a floor has to be for the server to hear of it. */
  constructor(
    private readonly baseMib: number,
    private readonly notableMib: number,
  ) {
    this.list = [{ endedRuns: 0, memoryMib: baseMib }];
  }

  get isNotable(): boolean {
    return this.list.some(({ memoryMib }) => memoryMib - this.baseMib >= this.notableMib);
  }

  get isRising(): boolean {
    const [before = 0, last = 0] = this.list.slice(-2).map(({ memoryMib }) => memoryMib);
    return this.isNotable && last - before >= RISE_MIB;
  }

  /**
   * Whether to measure another floor. After a rise, that is done at growing intervals, so that it shows if the rise has
   * stopped.
   */
  isDue(endedRuns: number): boolean {
    const [before = 0, last = 0] = this.list.slice(-2).map((floor) => floor.endedRuns);
    return this.isNotable && endedRuns - last >= Math.max(MIN_RUNS_BETWEEN, 1.5 * (last - before));
  }

  /** Processes and threads take a moment to end after their run, so their memory counts only once it has been seen twice. */
  add(endedRuns: number, { total, children, other }: Account): void {
    const [outside, before] = [children + other, this.outsideV8];
    this.outsideV8 = outside;
    const aboveBaseMib = (total - Math.max(0, outside - before)) / MIB;
    if (endedRuns === 0) return;
    if (this.list.at(-1)?.endedRuns === endedRuns) this.list.pop();
    this.list.push({ endedRuns, memoryMib: this.baseMib + Math.round(aboveBaseMib) });
    // Only the older half is thinned out, since the newer half says whether the floor is still rising.
    if (this.list.length > MAX_FLOORS) this.list = this.list.filter((_, at) => at % 2 === 0 || at > MAX_FLOORS / 2);
  }
}
