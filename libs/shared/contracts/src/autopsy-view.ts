// What the CLI and Studio both make of an autopsy.
import type { Autopsy } from './autopsy';

/** More runs than this are told apart neither by colour nor by letter. */
const MAX_CHARTED_RUNS = 5;

export interface ChartedMoment {
  /** How long before the last measurement. */
  agoMs: number;
  memoryMib: number;
  /** For each of the charted runs. */
  runsMib: number[];
  /** The code, what earlier runs left, and the runs that are not charted. */
  restMib: number;
}

/** The timeline from shortly before memory began to rise, since a long calm would squeeze the rise into its last sliver. */
export function chartOf({ timeline, runs }: Autopsy): { runs: Autopsy['runs']; moments: ChartedMoment[] } {
  const amounts = timeline.map(({ memoryMib }) => memoryMib);
  const [low, high] = [Math.min(...amounts), Math.max(...amounts)];
  const riseAt = amounts.findIndex((mib) => mib > low + (high - low) / 20);
  const endMs = Date.parse(timeline.at(-1)?.at ?? '');
  const count = Math.min(MAX_CHARTED_RUNS, timeline[0]?.runsMib.length ?? 0);
  const moments = timeline.slice(Math.max(0, riseAt - 1)).map(({ at, memoryMib, runsMib }) => {
    const charted = runsMib.slice(0, count);
    const restMib = Math.max(0, memoryMib - charted.reduce((sum, mib) => sum + mib, 0));
    return { agoMs: endMs - Date.parse(at), memoryMib, runsMib: charted, restMib };
  });
  return { runs: runs.slice(0, count), moments };
}

/** What the worker's memory consisted of, largest first. Parts that are unknown or empty are left out. */
export function partsOf({ heapMib, buffersMib, childrenMib, tmpfsMib, otherMib }: Autopsy): [string, number][] {
  const parts = {
    heap: heapMib,
    buffers: buffersMib,
    'child processes': childrenMib,
    tmpfs: tmpfsMib,
    other: otherMib,
  };
  return Object.entries(parts)
    .flatMap(([name, mib]): [string, number][] => (mib ? [[name, mib]] : []))
    .sort(([, a], [, b]) => b - a);
}
