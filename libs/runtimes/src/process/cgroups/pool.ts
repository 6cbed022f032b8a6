import { existsSync, mkdirSync, rmdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Resources } from '@berthage/contracts';
import { counterIn, readIfThere } from '../files';
import { type CgroupWrite, memoryLimitWrites, type PoolLimit, poolLimit, workerLimitWrites } from './limits';
import { type CgroupPaths, childOf, CONTROLLERS, foldersOf } from './locate';

/** v1 has no word for "unlimited", only a number near 2^63. */
const NO_LIMIT_ABOVE = 2 ** 62;
const STALLING_SHARE = 0.98;

/** The cgroup that holds all workers, beneath the server's own. The server stays outside it. */
export class Pool {
  private constructor(
    private readonly own: CgroupPaths,
    private readonly paths: CgroupPaths,
    private readonly chosenMib: number | undefined,
    public limit: PoolLimit,
  ) {}

  /** Throws, with the reason, if no cgroup with a memory limit can be made here. */
  static create(own: CgroupPaths, name: string, chosenMib: number | undefined): Pool {
    const paths = childOf(own, name);
    if (own.version === 2) delegate(own.folders.memory, `${name}-server`);
    mkdirSync(paths.folders.memory, { recursive: true });
    const enabled = own.version === 2 ? enableControllers(paths.folders.memory) : [...CONTROLLERS, 'freezer'];
    for (const controller of ['cpu', 'pids', 'freezer'] as const) {
      const folder = paths.folders[controller];
      if (
        folder === undefined ||
        !enabled.includes(controller) ||
        !attempt(() => mkdirSync(folder, { recursive: true }))
      )
        paths.folders[controller] = undefined;
    }

    const pool = new Pool(own, paths, chosenMib, poolLimit(serviceCeilingBytes(own), chosenMib));
    pool.writeLimit(pool.limit);
    return pool;
  }

  /** Follows a change to the service's ceiling. v1 refuses a limit below what is in use, so that one is tried again. */
  refreshLimit(): void {
    const limit = poolLimit(serviceCeilingBytes(this.own), this.chosenMib);
    if (limit.hardBytes === this.limit.hardBytes) return;
    if (!attempt(() => this.writeLimit(limit))) attempt(() => this.writeLimit(this.limit));
    else this.limit = limit;
  }

  /** Above v2's soft limit, memory that cannot be reclaimed stalls every worker, so the hard limit is never reached. */
  get stallsAtBytes(): number | null {
    return this.paths.version === 2 && this.limit.hardBytes !== null ? this.limit.softBytes : null;
  }

  isStalling(): boolean {
    const { stallsAtBytes } = this;
    if (stallsAtBytes === null) return false;
    const read = (file: string): string | undefined => readIfThere(join(this.paths.folders.memory, file));
    const stat = read('memory.stat');
    const cacheBytes = counterIn(stat, 'active_file') + counterIn(stat, 'inactive_file');
    return Number(read('memory.current')) - cacheBytes >= STALLING_SHARE * stallsAtBytes;
  }

  /** A soft limit on the service slows the server down together with its workers. */
  warnings(): string[] {
    const file = this.own.version === 1 ? 'memory.soft_limit_in_bytes' : 'memory.high';
    const bytes = lowestLimit(this.own.folders.memory, file);
    return bytes === null
      ? []
      : [
          `the service has a soft memory limit of ${bytes} bytes (${file}), which throttles the server too. Set only a ceiling (MemoryMax=)`,
        ];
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

  private writeLimit(limit: PoolLimit): void {
    const { version } = this.paths;
    // Under v1, earlier limits have to be lifted before they can be raised.
    const none = version === 1 ? -1 : 'max';
    const files = version === 1 ? ['memory.memsw.limit_in_bytes', 'memory.limit_in_bytes'] : ['memory.max'];
    const soft = (limit.hardBytes === null ? null : limit.softBytes) ?? none;
    apply(this.paths, [
      ...files.map((file): CgroupWrite => ({ controller: 'memory', file, value: none, optional: true })),
      ...(limit.hardBytes === null ? [] : memoryLimitWrites(version, limit.hardBytes)),
      {
        controller: 'memory',
        file: version === 1 ? 'memory.soft_limit_in_bytes' : 'memory.high',
        value: soft,
        optional: true,
      },
    ]);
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
  if (version === 2) return lowestLimit(folders.memory, 'memory.max');
  const ceiling = counterIn(readIfThere(join(folders.memory, 'memory.stat')), 'hierarchical_memory_limit');
  return ceiling === 0 || ceiling > NO_LIMIT_ABOVE ? null : ceiling;
}

/** Of a cgroup and those above it. */
function lowestLimit(cgroup: string, file: string): number | null {
  let lowest = Infinity;
  for (let folder = cgroup; existsSync(join(folder, file)); folder = dirname(folder))
    lowest = Math.min(lowest, Number(readIfThere(join(folder, file))) || Infinity);
  return lowest > NO_LIMIT_ABOVE ? null : lowest;
}
