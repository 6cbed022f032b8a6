const BURST_CPU_MILLIS = 2000;

/** A worker may burst to its size's figure or 2 vCPU, whichever is larger. */
export function cpuLimitMillis(cpuMillis: number): number {
  return Math.max(cpuMillis, BURST_CPU_MILLIS);
}
