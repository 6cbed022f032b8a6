import type { MemoryCause } from '@berthage/contracts';
import type { Observation } from './need-history';

/** Runs that are killed together have not yet taken all that they need, so they are taken to need this many times as much. */
const BEYOND_CROWDING = 3;

export interface KilledRun {
  id: string;
  /** What the run held by the worker's last report. Null if the report does not name it. */
  memoryMib: number | null;
  /** Whether the run died alone, or the report says that it held the memory. */
  isHog: boolean;
}

export interface Kill<Run extends KilledRun = KilledRun> {
  cause: MemoryCause;
  runs: readonly Run[];
}

export interface KilledWorker {
  artifactId: string | null;
  /** The limit at which the worker was killed, and how much of that was left for runs. */
  limitMib: number;
  roomMib: number;
  /** The size that the worker started with, if that is its environment's own. */
  ordinaryMib: number | null;
}

/** What a kill says about each workflow that had runs on the worker. A leak or a wide run says nothing of a run's need. */
export function observeKill(
  worker: KilledWorker,
  { cause, runs }: Kill<KilledRun & { workflow: string }>,
  at: number,
): Map<string, Observation[]> {
  const observations = new Map<string, Observation[]>();
  for (const workflow of new Set(runs.map((run) => run.workflow))) {
    const own = runs.filter((run) => run.workflow === workflow);
    const seen =
      cause === 'crowding'
        ? observeCrowding(worker, own, runs, at)
        : cause === 'one_run' || cause === 'child_process'
          ? observeHogs(worker, own, at)
          : [];
    if (seen.length > 0) observations.set(workflow, seen);
  }
  return observations;
}

/** A hog's neighbours of the same workflow are noted too, since they show that not all of its runs are hogs. */
function observeHogs(
  { artifactId, limitMib, ordinaryMib }: KilledWorker,
  runs: readonly KilledRun[],
  at: number,
): Observation[] {
  const neighbours = runs.filter(({ isHog }) => !isHog);
  const hogs = runs.filter(({ isHog }) => isHog);
  if (hogs.length === 0) return [];
  return [
    ...hogs.map(({ id }): Observation => ({
      sample: { mib: limitMib, killed: true, runId: id, artifactId, at },
      ...(ordinaryMib !== null && { kill: { at, sizeMib: ordinaryMib } }),
    })),
    ...neighbours.map(({ id }) => ({ sample: { mib: null, runId: id, artifactId, at } })),
  ];
}

/**
 * The report is older than the kill, so its figures are scaled up until they fill the worker. Ten runs that shared
 * 200 MiB evenly held 20 each, and are taken to need 60 until they have been measured.
 */
function observeCrowding(
  { roomMib }: KilledWorker,
  runs: readonly KilledRun[],
  all: readonly KilledRun[],
  at: number,
): Observation[] {
  const total = (of: readonly KilledRun[]): number => of.reduce((sum, { memoryMib }) => sum + (memoryMib ?? 0), 0);
  const evenMib = roomMib / all.length;
  const meanMib = total(all) === 0 ? evenMib : (total(runs) / runs.length) * (roomMib / total(all));
  if (meanMib < evenMib / 4) return [];
  const largestMib = Math.max(...runs.map(({ memoryMib }) => memoryMib ?? 0));
  const mib = Math.ceil(Math.min(roomMib, Math.max(largestMib, BEYOND_CROWDING * meanMib)));
  return [{ crowding: { at, mib, runsLeft: runs.length } }];
}
