import { existsSync, rmdirSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Enclosure, KillEvidence } from '../enclosure';
import { counterIn, readIfThere } from '../files';
import { type CgroupPaths, foldersOf } from './locate';

/** A limit that was hit this shortly before a kill may have caused it. */
const RECENT_MS = 1000;
const NEAR_CEILING_SHARE = 0.9;

function failedCharges(folder: string): number {
  return ['memory.failcnt', 'memory.memsw.failcnt'].reduce(
    (total, file) => total + Number(readIfThere(join(folder, file)) ?? 0),
    0,
  );
}

export function pidsIn({ folders }: CgroupPaths): number[] {
  return (readIfThere(join(folders.memory, 'cgroup.procs')) ?? '').split('\n').filter(Boolean).map(Number);
}

/** Page cache is left out, since the kernel reclaims it before it kills. */
export function workingSetIn({ version, folders }: CgroupPaths): number {
  const stat = readIfThere(join(folders.memory, 'memory.stat'));
  return version === 1
    ? counterIn(stat, 'total_rss') + counterIn(stat, 'total_shmem')
    : counterIn(stat, 'anon') + counterIn(stat, 'shmem');
}

/** Notes when a counter last rose. */
class Rise {
  private at = -Infinity;

  constructor(private value: number) {}

  isRecentAt(value: number): boolean {
    if (value > this.value) [this.value, this.at] = [value, Date.now()];
    return Date.now() - this.at < RECENT_MS;
  }
}

export class WorkerCgroup implements Enclosure {
  private readonly ownLimitHits = new Rise(0);
  private readonly poolLimitHits: Rise;
  private kernelKill: KillEvidence['kernelKill'] = 'none';
  private workingSetBytes = 0;

  constructor(
    private readonly paths: CgroupPaths,
    private ceilingBytes: number,
  ) {
    this.poolLimitHits = new Rise(failedCharges(dirname(paths.folders.memory)));
  }

  pids(): number[] {
    return pidsIn(this.paths);
  }

  /** The victim can be a child while the worker itself lives on, so the kill counter is read all along. */
  check(): { workingSetBytes: number; breached: boolean } {
    const isV1 = this.paths.version === 1;
    const kills = counterIn(this.read(isV1 ? 'memory.oom_control' : 'memory.events'), 'oom_kill');
    const atOwnLimit = isV1 ? this.wasAtOwnV1Limit() : counterIn(this.read('memory.events'), 'oom') > 0;
    if (kills > 0 && this.kernelKill === 'none') this.kernelKill = atOwnLimit ? 'own_limit' : 'shared_limit';

    this.workingSetBytes = workingSetIn(this.paths);
    return { workingSetBytes: this.workingSetBytes, breached: kills > 0 };
  }

  /** Lowering a limit waits for the kernel to reclaim page cache, so the writes are made off the event loop. */
  async setLimit(bytes: number): Promise<void> {
    const names = this.paths.version === 1 ? ['memory.limit_in_bytes', 'memory.memsw.limit_in_bytes'] : ['memory.max'];
    const files = names.map((name) => join(this.paths.folders.memory, name)).filter((file) => existsSync(file));
    // Under v1 the limit with swap may never be below the one without, so it rises first and falls last.
    const isRising = bytes > Number(this.read(names[0] ?? ''));
    for (const file of isRising ? files.toReversed() : files) await writeFile(file, String(bytes));
    this.ceilingBytes = bytes;
  }

  evidence(): KillEvidence {
    this.check();
    return { kernelKill: this.kernelKill, watchdogKill: false };
  }

  remove(): void {
    for (const folder of foldersOf(this.paths)) if (existsSync(folder)) rmdirSync(folder);
  }

  /**
   * v1 counts a kill against its victim, whichever limit caused it, so the failed charges have to tell. Page cache
   * fails charges too, harmlessly: if both limits were being hit, the worker's working set decides.
   */
  private wasAtOwnV1Limit(): boolean {
    const own = this.ownLimitHits.isRecentAt(failedCharges(this.paths.folders.memory));
    const pool = this.poolLimitHits.isRecentAt(failedCharges(dirname(this.paths.folders.memory)));
    return own && (!pool || this.workingSetBytes >= NEAR_CEILING_SHARE * this.ceilingBytes);
  }

  private read(file: string): string | undefined {
    return readIfThere(join(this.paths.folders.memory, file));
  }
}
