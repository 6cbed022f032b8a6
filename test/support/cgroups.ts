import { existsSync, readFileSync } from 'node:fs';
import { childOf, foldersOf, locateOwnCgroup } from '../../libs/runtimes/src/process/cgroups/locate';

export const cgroupOf = (pid) =>
  locateOwnCgroup(readFileSync(`/proc/${pid}/cgroup`, 'utf8'), readFileSync('/proc/self/mountinfo', 'utf8'));

/** Where a runtime that this process or a child of it opened has its pool. */
export function poolFolders(runtimeId) {
  const own = existsSync('/proc/self/cgroup') && cgroupOf('self');
  return own ? foldersOf(childOf(own, `berthage-${runtimeId}`)) : [];
}
