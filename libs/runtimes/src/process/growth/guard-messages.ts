import type { CgroupPaths } from '../cgroups/locate';

export interface GuardSetup {
  maxFreezeMs: number;
}

/** The thread answers each `watch` with `done`, in order. A `limitBytes` of null ends the watch. */
export type ToGuard =
  | { kind: 'watch'; workerId: string; cgroup: CgroupPaths; limitBytes: number | null }
  | { kind: 'answer'; workerId: string };

export type FromGuard = { kind: 'done' } | { kind: 'ask'; workerId: string };
