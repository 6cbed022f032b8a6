import { join, relative } from 'node:path';

export type Controller = 'memory' | 'cpu' | 'pids';
export const CONTROLLERS = ['memory', 'cpu', 'pids'] as const;

/** A cgroup's folder for each controller. Under v2 they are one folder; only memory is essential. Only v1 has a freezer apart. */
export interface CgroupPaths {
  version: 1 | 2;
  folders: { memory: string } & Partial<Record<Controller | 'freezer', string>>;
}

/** Finds the cgroup that a process is in, from its /proc/self/cgroup and /proc/self/mountinfo. */
export function locateOwnCgroup(cgroupFile: string, mountInfo: string): CgroupPaths | undefined {
  const mounts = mountInfo.split('\n').map((line) => {
    const [before = '', after = ''] = line.split(' - ');
    const [, , , root = '', mountPoint = ''] = before.split(' ');
    const [type, , options = ''] = after.split(' ');
    return { root, mountPoint, type, options: options.split(',') };
  });
  const memberships = cgroupFile.split('\n').map((line) => /^\d+:([^:]*):(.*)$/.exec(line));

  const folderOf = (controller: Controller | 'freezer' | ''): string | undefined => {
    const path = memberships.find((match) => match?.[1]?.split(',').includes(controller))?.[2];
    const mount = mounts.find(({ type, options }) =>
      controller === '' ? type === 'cgroup2' : type === 'cgroup' && options.includes(controller),
    );
    if (path === undefined || mount === undefined) return undefined;
    // In a container, what is mounted may be only a part of the hierarchy.
    const inside = relative(mount.root, path);
    return inside.startsWith('..') ? undefined : join(mount.mountPoint, inside);
  };

  const memory = folderOf('memory');
  if (memory !== undefined)
    return {
      version: 1,
      folders: { memory, cpu: folderOf('cpu'), pids: folderOf('pids'), freezer: folderOf('freezer') },
    };
  const unified = folderOf('');
  return unified === undefined ? undefined : { version: 2, folders: { memory: unified, cpu: unified, pids: unified } };
}

export function childOf({ version, folders }: CgroupPaths, name: string): CgroupPaths {
  const { memory, cpu, pids, freezer } = folders;
  return {
    version,
    folders: {
      memory: join(memory, name),
      cpu: cpu && join(cpu, name),
      pids: pids && join(pids, name),
      freezer: freezer && join(freezer, name),
    },
  };
}

export function foldersOf({ folders }: CgroupPaths): string[] {
  return [...new Set([...CONTROLLERS, 'freezer' as const].flatMap((controller) => folders[controller] ?? []))];
}
