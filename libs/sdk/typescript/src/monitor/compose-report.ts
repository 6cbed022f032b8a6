import type { MemoryReport } from '@berthage/contracts';
import type { Running } from './running-code.js';
import { MIB, type ChildOwner, type MemorySummary } from './shared.js';

const MAX_RUNS = 100;
/**
 * A site with a smaller share of the memory is left out. If most of the memory has no site, a tiny one would otherwise
 * be named as the cause.
 */
const MIN_SITE_SHARE = 0.02;

export interface Observation {
  summary: MemorySummary;
  /** The worker's working set. Like the other figures, it is in bytes. */
  used: number;
  resident: number;
  /** Set if the main thread has been in one callback since the sample before. */
  stuckIn: Running | undefined;
  children: { bytes: number; childOwner: ChildOwner | undefined }[];
}

export const toMib = (bytes: number): number => Math.max(0, Math.round(bytes / MIB));

/** Adds to the main thread's last summary what it could not know: its children, and the rise within a call that has not returned. */
export function compose({
  summary,
  used,
  resident,
  stuckIn,
  children,
}: Observation): Pick<MemoryReport, 'runs' | 'sites' | 'heapMib' | 'buffersMib'> {
  const runs = summary.runs.map(({ step, ...run }) => ({ ...run, children: 0, steps: step ? [{ ...step }] : [] }));
  const add = (token: string, step: Running['step'], bytes: number): (typeof runs)[number] => {
    const run = runs.find((one) => one.token === token) ?? { token, bytes: 0, openSteps: 1, children: 0, steps: [] };
    if (!runs.includes(run)) runs.push(run);
    run.bytes += bytes;
    const known = run.steps.find(({ index }) => index === step?.index);
    if (known) known.bytes += bytes;
    else if (step) run.steps.push({ ...step, bytes });
    return run;
  };
  for (const { bytes, childOwner } of children)
    if (childOwner) add(childOwner.token, childOwner.step, bytes).children += bytes;
  const rise = stuckIn ? Math.max(0, resident - summary.resident) : 0;
  if (stuckIn) add(stuckIn.token, stuckIn.step, rise).openSteps = stuckIn.openSteps;

  const { kind, place } = summary.giantCall ?? {};
  const sites = summary.sites.map((site) => ({ ...site }));
  const site = sites.find((one) => one.function === place?.function && one.file === place.file);
  if (site) site.memoryMib += toMib(rise);
  else if (place && toMib(rise) > 0) sites.push({ ...place, memoryMib: toMib(rise) });

  // V8 counts a buffer from its allocation, and the kernel only once it has been written to.
  const inUse = (bytes: number, most = used): number => toMib(Math.min(bytes, most));
  const aboveBase = Math.max(used - summary.baseMib * MIB, used / 2);
  // Nor can a run hold what was there before it. That figure may itself count unwritten buffers, so it is not trusted fully.
  const aboveFloor = Math.min(aboveBase, Math.max(used - (summary.floors.at(-1)?.memoryMib ?? 0) * MIB, used / 4));
  const heap = summary.heap + (kind === 'heap' ? rise : 0);
  return {
    heapMib: inUse(heap),
    buffersMib: inUse(summary.buffers + (kind === 'buffers' ? rise : 0), Math.min(aboveBase, used - heap)),
    runs: runs
      .sort((a, b) => b.bytes - a.bytes)
      .slice(0, MAX_RUNS)
      .map(({ token, bytes, children: childBytes, openSteps, steps }) => {
        const [step] = steps.sort((a, b) => b.bytes - a.bytes);
        return {
          token,
          memoryMib: inUse(bytes, aboveFloor),
          childrenMib: inUse(childBytes, aboveFloor),
          openSteps,
          step: step ? { index: step.index, name: step.name, memoryMib: inUse(step.bytes, aboveFloor) } : null,
        };
      }),
    sites: sites
      .filter(({ memoryMib }) => memoryMib * MIB >= MIN_SITE_SHARE * used)
      .sort((a, b) => b.memoryMib - a.memoryMib)
      .slice(0, 10)
      .map((one) => ({ ...one, memoryMib: inUse(one.memoryMib * MIB, aboveFloor) })),
  };
}
