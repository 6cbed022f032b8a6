import { type Account, sum } from './account.js';
import type { Ledger } from './ledger.js';

/**
 * An account is taken to be the only one at work if its code has had these shares of all runs' time and of the elapsed
 * time.
 */
const SHARE_OF_RUNS = 0.8;
const SHARE_OF_CLOCK = 0.05;

/** Follows the memory that V8 does not count: that of native code, of worker threads, and of files in tmpfs. */
export class OtherMemory {
  /** Bytes that V8 counts and that have not raised the resident size, such as a buffer that a read has yet to fill. */
  notResident = 0;
  private lookedAt = performance.now();

  constructor(
    private readonly ledger: Ledger,
    private resident: number,
    private counted: number,
  ) {}

  /** `allocated` is what V8's counters have risen by since the last look, frees left out. */
  look(resident: number, counted: number, buffers: number, allocated: number): void {
    const residentRise = resident - this.resident;
    const rise = residentRise - (counted - this.counted);
    [this.resident, this.counted] = [resident, counted];
    if (rise < 0) {
      const freed = Math.min(-rise, Math.max(0, -residentRise));
      this.ledger.freeOther(freed);
      this.notResident += -rise - freed;
    } else {
      const filled = Math.max(0, Math.min(this.notResident, rise, residentRise));
      this.notResident -= filled;
      const added = Math.min(rise, residentRise) - filled;
      // While V8 allocates much, a smaller rise is only the allocators' slack, and is charged to nobody.
      if (added > 2 * allocated) {
        const owners = this.likelyOwners();
        for (const owner of owners) owner.other += added / owners.length;
      }
    }
    this.notResident = Math.min(this.notResident, buffers);
    this.lookedAt = performance.now();
    for (const account of this.ledger.accounts) account.busyMs = 0;
  }

  /**
   * The accounts that are likely to have caused a rise, or none if that is unclear. A run is not chosen merely because
   * it is running now.
   */
  private likelyOwners(): Account[] {
    const open = [...this.ledger.accounts].filter(({ run, hasEnded }) => run && !hasEnded);
    const withThreads = open.filter(({ threads }) => threads > 0);
    if (withThreads.length > 0) return withThreads;
    const [busiest] = open.sort((a, b) => b.busyMs - a.busyMs);
    if (busiest === undefined) return [];
    const enoughMs = Math.max(
      SHARE_OF_RUNS * sum(open, ({ busyMs }) => busyMs),
      SHARE_OF_CLOCK * (performance.now() - this.lookedAt),
    );
    return busiest.busyMs >= enoughMs || open.every(({ run }) => run === busiest.run) ? [busiest] : [];
  }
}
