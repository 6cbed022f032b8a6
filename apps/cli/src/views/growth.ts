import { formatMemory, type Worker } from '@berthage/contracts';

/** The size of a worker, or of an attempt on one: "medium-1x (grown from micro)". */
export function sizeWithGrowth({ size, grownFrom }: Pick<Worker, 'size' | 'grownFrom'>): string {
  const name = size?.name ?? '';
  // A server of 0.1.0 leaves the field out.
  return grownFrom ? `${name} (grown from ${grownFrom.name ?? formatMemory(grownFrom.memoryMib)})` : name;
}
