import type { WorkerSpec } from './runtime';

/**
 * Once it has freed one large block, glibc puts such blocks on its heap, and keeps their pages when they are freed. A
 * grown worker could then never shrink. With a fixed threshold, each larger block goes back to the system at once.
 */
const RETURN_LARGE_BLOCKS = { MALLOC_MMAP_THRESHOLD_: String(2 ** 19), MALLOC_TRIM_THRESHOLD_: String(2 ** 22) };

/** The variables that fit a worker's allocators to its size and its ceiling. Apply the secrets after them. */
export function memoryVariables({ size, ceilingMib }: WorkerSpec): Record<string, string> {
  return {
    NODE_OPTIONS: nodeOptionsFor(size.memoryMib, ceilingMib),
    ...(ceilingMib !== undefined && RETURN_LARGE_BLOCKS),
  };
}

/**
 * Left alone, Node takes half the ceiling for its heap, or more than all of it on a small size. This leaves room for
 * the young generation and for Node itself: 256 MiB gives an old space of 180 MiB, and 2048 MiB gives 1792.
 * V8 fixes the limit at its start, so a worker that may grow gets the old space of the most that it may grow to.
 */
function nodeOptionsFor(memoryMib: number, ceilingMib = memoryMib): string {
  const semiSpaceMib = Math.min(16, Math.max(1, Math.round(memoryMib / 64)));
  const oldSpaceMib = Math.max(24, ceilingMib - Math.max(64 + 3 * semiSpaceMib, Math.round(ceilingMib / 8)));
  return `--max-old-space-size=${oldSpaceMib} --max-semi-space-size=${semiSpaceMib}`;
}
