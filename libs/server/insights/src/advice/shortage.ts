import { withHeadroom } from '@berthage/capacity';
import type { Setup } from '@berthage/contracts';
import { needsMemory, type Shortage } from '@berthage/recovery';
import type { Evidence, WorkerFacts } from './evidence';

/**
 * The most urgent thing that is wrong with the environment's memory. Undefined if nothing is, or if the SDK does not
 * measure each run: the size then has to hold the busiest worker, and `chooseSetup` finds it.
 */
export function shortageOf(
  { memory, takesByMemory, canGrow, failsToStart, killedAtMib }: Evidence,
  { kill, leak }: WorkerFacts,
  { present, reachMib, headroom }: { present: Setup; reachMib: number; headroom: string },
): Shortage | undefined {
  if (!takesByMemory) return undefined;
  const needs = { heaviestMib: memory.peakWith(1), usualMib: memory.usualMib, canGrow };
  if (failsToStart) return { ...needs, cause: 'startup', wasKilled: true };

  if (killedAtMib !== undefined) {
    const known = kill && needsMemory(kill) ? kill : { cause: 'one_run' as const };
    return { ...needs, ...known, heaviestMib: Math.max(needs.heaviestMib, killedAtMib + 1), wasKilled: true };
  }
  if (leak)
    return { ...needs, cause: 'leak', autopsy: { leakMibPerRun: leak.mibPerRun, sites: leak.sites }, wasKilled: false };
  if (kill && !needsMemory(kill)) return { ...needs, ...kill, wasKilled: true };

  const isTight =
    withHeadroom(needs.heaviestMib, headroom) > reachMib ||
    withHeadroom(needs.usualMib, headroom) > present.size.memoryMib;
  return isTight ? { ...needs, cause: 'one_run', wasKilled: false } : undefined;
}
