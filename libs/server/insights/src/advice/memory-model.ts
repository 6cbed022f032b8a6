import { maxOf, percentile } from '@berthage/capacity';
import { USUAL_PERCENT } from '@berthage/recovery';
import type { PeakTally } from '../usage/tallies.store';

/**
 * What a worker would peak at with a given number of runs on it. Where a peak is the whole worker's, one run's part
 * of it is an estimate: the peak less the worker's base, over the runs that shared it.
 */
export class MemoryModel {
  /** The most runs that were seen on a worker, within what the environment allows today. */
  readonly sharing: number;
  readonly typicalRunMib: number;
  readonly heavyRunMib: number;
  readonly baseMib: number;
  /** What a worker needs for one run alone, and how many runs needed that. */
  readonly needs: { value: number; weight: number }[];
  /** The memory that is enough for any run but the rare heavy ones. */
  readonly usualMib: number;

  /** `emptyKillMib` is the highest ceiling at which a worker was killed with no run on it. */
  constructor(
    private readonly peaks: readonly PeakTally[],
    private readonly emptyKillMib: number,
    concurrency: number,
  ) {
    this.sharing = Math.min(concurrency, maxOf(peaks, ({ runsOnWorker }) => runsOnWorker) || 1);
    const lowestBase = peaks.reduce((lowest, { baseMib }) => Math.min(lowest, baseMib ?? Infinity), Infinity);
    this.baseMib = lowestBase === Infinity ? 0 : lowestBase;

    // A kill of several runs says nothing about one of them, so it is left out. The fullest workers give the best
    // estimate for one run, because memory that a worker takes only once is divided among the most runs there.
    const telling = peaks.filter(({ killed, runsOnWorker }) => !killed || runsOnWorker === 1);
    const fullest = maxOf(telling, ({ runsOnWorker }) => runsOnWorker);
    const parts = telling
      .filter(({ isOwn, runsOnWorker }) => isOwn || runsOnWorker >= fullest / 2)
      .map((row) => ({
        value: Math.max(0, row.maxMib - this.baseMib) / (row.isOwn ? 1 : row.runsOnWorker),
        weight: row.attempts,
      }));
    this.typicalRunMib = percentile(parts, 50);
    this.heavyRunMib = percentile(parts, 95);
    this.needs = peaks.map((row) => ({ value: Math.ceil(this.peakOf(row, 1)), weight: row.runs }));
    this.usualMib = Math.max(percentile(this.needs, USUAL_PERCENT) || this.peakWith(1), emptyKillMib + 1);
  }

  /**
   * The peak of a worker with this many runs, or 0 if nothing is known. Up to `sharing` runs, it is the highest peak
   * that was seen, or more if that was a kill. Each further run adds a heavy run's memory.
   */
  peakWith(runs: number): number {
    if (runs > this.sharing) return Math.ceil(this.peakWith(this.sharing) + (runs - this.sharing) * this.heavyRunMib);
    const aboveEmptyKill = this.emptyKillMib > 0 ? this.emptyKillMib + 1 : 0;
    return Math.ceil(
      Math.max(
        aboveEmptyKill,
        maxOf(this.peaks, (row) => this.peakOf(row, runs)),
      ),
    );
  }

  /** The most runs, up to `atMost`, with which a worker stays within `peakMib`. It is 0 if not even one run does. */
  runsWithin(peakMib: number, atMost: number): number {
    let [fits, tooMany] = [0, atMost + 1];
    while (tooMany - fits > 1) {
      const runs = Math.floor((fits + tooMany) / 2);
      if (this.peakWith(runs) <= peakMib) fits = runs;
      else tooMany = runs;
    }
    return fits;
  }

  /**
   * With a base of 20 MiB and runs of 60, eight that were killed together at 256 MiB wanted 20 + 8 × 60 = 500, and four
   * of them want 260. A peak of 1000 MiB among eight may be one run's, so with four it is still 1000 − 4 × 60.
   */
  private peakOf({ maxMib, killed, runsOnWorker, isOwn }: PeakTally, runs: number): number {
    const { baseMib, typicalRunMib, heavyRunMib } = this;
    if (isOwn) return maxMib + Number(killed) + (Math.min(runs, runsOnWorker) - 1) * typicalRunMib;
    const together = runsOnWorker > 1 ? baseMib + (runsOnWorker - 1) * typicalRunMib + heavyRunMib : 0;
    const wanted = killed ? Math.max(maxMib + 1, together) : maxMib;
    if (runs >= runsOnWorker) return wanted;
    const evenly = baseMib + ((wanted - baseMib) * runs) / runsOnWorker;
    // The runs of a shared kill were run again apart, so a heavy one among them has a peak of its own on record.
    return killed ? evenly : Math.max(evenly, wanted - (runsOnWorker - runs) * typicalRunMib);
  }
}
