import type { ExitReport } from '../runtime';

export type KillEvidence = Pick<ExitReport, 'kernelKill' | 'watchdogKill'>;

/** What holds one worker's processes to its size: a cgroup, or the watchdog. */
export interface Enclosure {
  pids(): number[];
  /** Takes a reading. `breached` means that the worker has passed a limit, and must be stopped whole. */
  check(): { workingSetBytes: number; breached: boolean };
  /** Rejects if the kernel refuses, which cgroup v1 does for a limit below what is in use. */
  setLimit(bytes: number): Promise<void>;
  evidence(): KillEvidence;
  remove(): void;
}
