const BURST_CPU_MILLIS = 2000;

/** A worker is guaranteed its size's CPU, and may burst to this. */
export function cpuLimitOf({ cpuMillis }: { cpuMillis: number }): number {
  return Math.max(cpuMillis, BURST_CPU_MILLIS);
}
