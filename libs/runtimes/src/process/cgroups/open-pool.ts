import { readIfThere } from '../files';
import { locateOwnCgroup } from './locate';
import { Pool } from './pool';

/** Makes the workers' pool beneath this process's own cgroup. A string is the reason why there can be none. */
export function openPool(runtimeId: string, memoryMib: number | undefined): Pool | string {
  const own = locateOwnCgroup(readIfThere('/proc/self/cgroup') ?? '', readIfThere('/proc/self/mountinfo') ?? '');
  if (own === undefined) return process.platform === 'darwin' ? 'macOS has no cgroups' : 'no cgroup is mounted';
  try {
    return Pool.create(own, `berthage-${runtimeId}`, memoryMib);
  } catch (error) {
    return `no writable cgroup: ${(error as Error).message}`;
  }
}
