import { existsSync, mkdirSync, rmdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Resources } from '@berthage/contracts';
import { counterIn, readIfThere } from '../files';
import { type CgroupWrite, memoryLimitWrites, type PoolLimit, poolLimit, workerLimitWrites } from './limits';
import { type CgroupPaths, childOf, CONTROLLERS, foldersOf } from './locate';

/** v1 has no word for "unlimited", only a number near 2^63. */
const NO_LIMIT_ABOVE = 2 ** 62;

/** The cgroup that holds all workers, beneath the server's own. The server stays outside it. */
export class Pool {
  private constructor(
    private readonly paths: CgroupPaths,
    readonly limit: PoolLimit,
  ) {}

  /** Throws, with the reason, if no cgroup with a memory limit can be made here. */
  static create(own: CgroupPaths, name: string, chosenMib: number | undefined): Pool {
    const paths = childOf(own, name);
    if (own.version === 2) delegate(own.folders.memory, `${name}-server`);
    mkdirSync(paths.folders.memory, { recursive: true });
    const enabled = own.version === 2 ? enableControllers(paths.folders.memory) : CONTROLLERS;
    for (const controller of ['cpu', 'pids'] as const) {
      const folder = paths.folders[controller];
      if (
        folder === undefined ||
        !enabled.includes(controller) ||
        !attempt(() => mkdirSync(folder, { recursive: true }))
      )
        paths.folders[controller] = undefined;
    }

    const limit = poolLimit(serviceCeilingBytes(own), chosenMib);
    // An earlier server may have left other limits, which under v1 have to be lifted before they can be raised.
    const none = own.version === 1 ? -1 : 'max';
    const files = own.version === 1 ? ['memory.memsw.limit_in_bytes', 'memory.limit_in_bytes'] : ['memory.max'];
    const soft = (limit.hardBytes === null ? null : limit.softBytes) ?? none;
    apply(paths, [
      ...files.map((file): CgroupWrite => ({ controller: 'memory', file, value: none, optional: true })),
      ...(limit.hardBytes === null ? [] : memoryLimitWrites(own.version, limit.hardBytes)),
      {
        controller: 'memory',
        file: own.version === 1 ? 'memory.soft_limit_in_bytes' : 'memory.high',
        value: soft,
        optional: true,
      },
    ]);
    return new Pool(paths, limit);
  }

  get enforcement(): string {
    return `cgroup-v${this.paths.version}`;
  }

  describe(): string {
    const { limit } = this;
    const limited = CONTROLLERS.filter((controller) => this.paths.folders[controller] !== undefined).join(', ');
    const pool =
      limit.hardBytes === null
        ? `no limit on the pool, since ${limit.why}`
        : `pool ${limit.softBytes === null ? '' : `soft limit ${limit.softBytes}, `}hard limit ${limit.hardBytes} bytes`;
    return `${this.enforcement} (${limited}); ${pool}`;
  }

  pathsOf(workerId: string): CgroupPaths {
    return childOf(this.paths, workerId);
  }

  addWorker(workerId: string, size: Resources, maxProcesses: number): void {
    const paths = this.pathsOf(workerId);
    for (const folder of foldersOf(paths)) mkdirSync(folder, { recursive: true });
    apply(paths, workerLimitWrites(paths.version, size, maxProcesses));
  }

  /** The kernel refuses while a worker is still inside. */
  removeIfEmpty(): void {
    for (const folder of foldersOf(this.paths)) attempt(() => rmdirSync(folder));
  }
}

/** For a worker adopted from a server that ran in another cgroup, and so had another pool. */
export function removeFormerPool(worker: CgroupPaths, pool: Pool | undefined): void {
  const present = pool ? foldersOf(pool.pathsOf('.')) : [];
  for (const parent of foldersOf(worker).map((folder) => dirname(folder)))
    if (!present.includes(parent)) attempt(() => rmdirSync(parent));
}

function attempt(action: () => unknown): boolean {
  try {
    action();
    return true;
  } catch {
    return false;
  }
}

function apply({ folders }: CgroupPaths, writes: readonly CgroupWrite[]): void {
  for (const { controller, file, value, optional } of writes) {
    const folder = folders[controller];
    if (folder === undefined) continue;
    const write = (): void => writeFileSync(join(folder, file), String(value));
    if (optional) attempt(write);
    else write();
  }
}

const wordsIn = (folder: string, file: string): string[] =>
  (readIfThere(join(folder, file)) ?? '').split(/\s+/).filter(Boolean);

/**
 * Under v2 a cgroup that holds processes cannot give controllers to its children. One that holds this process alone
 * has been handed to it (by systemd's Delegate=, or as a container's root), so the server steps down into a leaf.
 */
function delegate(own: string, leafName: string): void {
  if (wordsIn(own, 'cgroup.subtree_control').includes('memory')) return;
  if (!wordsIn(own, 'cgroup.controllers').includes('memory')) throw new Error(`${own} has no memory controller`);
  if (wordsIn(own, 'cgroup.procs').some((pid) => Number(pid) !== process.pid)) {
    throw new Error(
      'the server shares its cgroup with other processes; run it under "systemd-run --user --scope -p Delegate=yes"',
    );
  }
  mkdirSync(join(own, leafName), { recursive: true });
  writeFileSync(join(own, leafName, 'cgroup.procs'), String(process.pid));
  enableControllers(own);
}

function enableControllers(folder: string): string[] {
  const available = CONTROLLERS.filter((controller) => wordsIn(folder, 'cgroup.controllers').includes(controller));
  writeFileSync(join(folder, 'cgroup.subtree_control'), available.map((controller) => `+${controller}`).join(' '));
  return available;
}

function serviceCeilingBytes({ version, folders }: CgroupPaths): number | null {
  let ceiling = Infinity;
  if (version === 1)
    ceiling = counterIn(readIfThere(join(folders.memory, 'memory.stat')), 'hierarchical_memory_limit') || Infinity;
  for (let folder = folders.memory; version === 2 && existsSync(join(folder, 'memory.max')); folder = dirname(folder)) {
    ceiling = Math.min(ceiling, Number(readIfThere(join(folder, 'memory.max'))) || Infinity);
  }
  return ceiling > NO_LIMIT_ABOVE ? null : ceiling;
}
