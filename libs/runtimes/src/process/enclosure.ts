import type { ExitReport } from '../runtime';

export type KillEvidence = Pick<ExitReport, 'kernelKill' | 'watchdogKill'>;

/** What holds one worker's processes to its size: a cgroup, or the watchdog. */
export interface Enclosure {
  pids(): number[];
  /** Takes a reading. `breached` means that the worker has passed a limit, and must be stopped whole. */
  check(): { workingSetBytes: number; breached: boolean };
  evidence(): KillEvidence;
  remove(): void;
}
