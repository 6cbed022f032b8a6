/**
 * Left alone, Node takes half the ceiling for its heap, or more than all of it on a small size. This leaves room for
 * the young generation and for Node itself: 256 MiB gives an old space of 180 MiB, and 2048 MiB gives 1792.
 * V8 fixes the limit at its start, so a worker that may grow gets the old space of the most that it may grow to.
 */
export function nodeOptionsFor(memoryMib: number, ceilingMib = memoryMib): string {
  const semiSpaceMib = Math.min(16, Math.max(1, Math.round(memoryMib / 64)));
  const oldSpaceMib = Math.max(24, ceilingMib - Math.max(64 + 3 * semiSpaceMib, Math.round(ceilingMib / 8)));
  return `--max-old-space-size=${oldSpaceMib} --max-semi-space-size=${semiSpaceMib}`;
}
