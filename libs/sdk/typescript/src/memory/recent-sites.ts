import type { Site } from './sites.js';

const CHANGE_THAT_MATTERS = 1 / 16;
const MAX_AGE_MS = 250;

/**
 * Finding sites goes through every sample, and a run that allocates fast is reviewed hundreds of times a second. So an
 * answer is kept for a moment, as long as the memory that it explains stays about the same.
 */
export class RecentSites {
  private last: { sites: Site[]; bytes: number; at: number } | undefined;

  of(bytes: number, find: () => Site[]): Site[] {
    const [{ last }, at] = [this, performance.now()];
    const isRecent = last && at - last.at < MAX_AGE_MS && Math.abs(bytes - last.bytes) < CHANGE_THAT_MATTERS * bytes;
    if (isRecent && last.sites.length > 0) return last.sites;
    this.last = { sites: find(), bytes, at };
    return this.last.sites;
  }

  /** Call when a collection has shown what is really alive. */
  forget(): void {
    this.last = undefined;
  }
}
