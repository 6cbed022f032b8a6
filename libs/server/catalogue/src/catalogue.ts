import type { CatalogueSize, MarkedSize, Resources, Size } from '@berthage/contracts';

export interface Catalogue {
  /** Every size, smallest first, including the retired ones. */
  sizes: readonly CatalogueSize[];
  /** The most memory that the runtime could ever give one worker. */
  maxWorkerMemoryMib: number | null;
}

export function findSize({ sizes }: Catalogue, name: string | null): CatalogueSize | undefined {
  return sizes.find((size) => size.name === name);
}

export function defaultSize({ sizes }: Catalogue): CatalogueSize {
  const size = sizes.find((candidate) => candidate.default);
  if (size === undefined) throw new Error('The catalogue has no default size');
  return size;
}

export function fitsRuntime({ maxWorkerMemoryMib }: Catalogue, { memoryMib }: Resources): boolean {
  return memoryMib <= (maxWorkerMemoryMib ?? Infinity);
}

/** The sizes that an environment can be given, smallest first. */
export function availableSizes(catalogue: Catalogue): CatalogueSize[] {
  return catalogue.sizes.filter((size) => size.offered && fitsRuntime(catalogue, size));
}

export function nextSizeUp(catalogue: Catalogue, { memoryMib }: Resources): CatalogueSize | undefined {
  return availableSizes(catalogue).find((size) => size.memoryMib > memoryMib);
}

export function copyOf({ name, label, cpuMillis, memoryMib, memoryRequestMib, priceMicrosPerHour }: Size): Size {
  return { name, label, cpuMillis, memoryMib, memoryRequestMib, priceMicrosPerHour };
}

export function markedIn(catalogue: Catalogue, size: Size): MarkedSize {
  const entry = findSize(catalogue, size.name);
  return { ...copyOf(size), offered: entry?.offered ?? false, default: entry?.default ?? false };
}

export function sameNumbers(a: Size, b: Size): boolean {
  return a.cpuMillis === b.cpuMillis && a.memoryMib === b.memoryMib && a.memoryRequestMib === b.memoryRequestMib;
}
