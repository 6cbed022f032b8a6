/** Answers how high a worker's memory has been since any moment. */
export class RecentPeaks {
  /** The readings that no later one has reached, oldest and so highest first. There is at most one for each MiB. */
  private readonly peaks: { at: number; mib: number }[] = [];

  constructor(private readonly watchedSince: number) {}

  add(at: number, mib: number): void {
    while ((this.peaks.at(-1)?.mib ?? Infinity) <= mib) this.peaks.pop();
    this.peaks.push({ at, mib });
  }

  /** Undefined if the readings began later than that, as they do for a worker that was adopted. */
  since(at: number): number | undefined {
    return at < this.watchedSince ? undefined : this.peaks.find((peak) => peak.at >= at)?.mib;
  }
}
