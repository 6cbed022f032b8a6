import fastq from 'fastq';
import type { Slot } from '../database/database';

interface JobWithoutSlot {
  /** Never rejects. */
  ended: Promise<void>;
  wasAskedAgain: boolean;
}

/**
 * Runs a few jobs at once. A job that has to wait for something of its own, such as its project's lock, leaves its slot to
 * the next and finishes outside. Jobs with its key that come meanwhile are merged into one more.
 */
export class JobSlots {
  private readonly slots: fastq.queueAsPromised<() => Promise<void>, void>;
  private readonly withoutSlot = new Map<string, JobWithoutSlot>();

  constructor(count: number) {
    this.slots = fastq.promise((work: () => Promise<void>) => work(), count);
  }

  /** Settles as the job does, or resolves when it leaves its slot. `askAgain` is called if it then ends with others merged. */
  run(key: string, job: (slot: Slot) => Promise<void>, askAgain: () => void): Promise<void> {
    return this.slots.push(async () => {
      const earlier = this.withoutSlot.get(key);
      if (earlier) {
        earlier.wasAskedAgain = true;
        return;
      }
      const slot = { isHeld: true, leave: (): void => undefined };
      const left = new Promise<void>((resolve) => {
        slot.leave = () => {
          slot.isHeld = false;
          resolve();
        };
      });
      const running = job(slot);
      await Promise.race([running, left]);
      if (!slot.isHeld) this.follow(key, running, askAgain);
    });
  }

  /** Resolves when no job is left, with a slot or without. */
  async drained(): Promise<void> {
    await this.slots.drained();
    await Promise.all([...this.withoutSlot.values()].map(({ ended }) => ended));
  }

  /** Two jobs of one key can have had slots together. The later to leave takes over from the earlier. */
  private follow(key: string, running: Promise<void>, askAgain: () => void): void {
    const earlier = this.withoutSlot.get(key);
    const job: JobWithoutSlot = {
      wasAskedAgain: earlier?.wasAskedAgain ?? false,
      ended: Promise.allSettled([earlier?.ended, running]).then(() => {
        if (this.withoutSlot.get(key) !== job) return;
        this.withoutSlot.delete(key);
        if (job.wasAskedAgain) askAgain();
      }),
    };
    this.withoutSlot.set(key, job);
  }
}
