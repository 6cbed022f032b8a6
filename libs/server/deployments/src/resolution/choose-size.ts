import { availableSizes, type Catalogue, findSize, fitsRuntime } from '@berthage/catalogue';
import { type CatalogueSize, formatMemory, type Size } from '@berthage/contracts';
import { Problem } from '@berthage/platform';
import type { EnvironmentState } from '../project-state';

/**
 * Looks up the size that a user named, and throws if they may not have it. A retired size is allowed only if they are
 * `alreadyOn` it.
 */
export function chooseSize(catalogue: Catalogue, name: string, alreadyOn: string | null): CatalogueSize {
  const size = findSize(catalogue, name);
  const offered = `The sizes on offer are ${availableSizes(catalogue)
    .map((other) => other.name)
    .join(', ')}.`;
  if (size === undefined) throw new Problem('SIZE_UNKNOWN', `There is no size ${JSON.stringify(name)}. ${offered}`);
  if (!size.offered && alreadyOn !== name)
    throw new Problem('SIZE_RETIRED', `${size.label} (${name}) is no longer offered. ${offered}`);
  requireFit(catalogue, size);
  return size;
}

export function requireFit(catalogue: Catalogue, size: Size): void {
  if (fitsRuntime(catalogue, size)) return;
  const pool = formatMemory(catalogue.maxWorkerMemoryMib ?? 0);
  throw new Problem(
    'SIZE_TOO_LARGE',
    `${size.label} needs ${formatMemory(size.memoryMib)} of memory, and this installation has ${pool} for all its workers.`,
  );
}

export function requireManaged(
  { name, hosting }: EnvironmentState,
  code: 'SIZE_NOT_APPLICABLE' | 'INVALID_STATE',
): void {
  if (hosting === 'managed') return;
  const kind = hosting === 'customer' ? 'customer-hosted' : 'serverless';
  throw new Problem(
    code,
    `${name} is ${kind}: Berthage starts no workers for it, so it has no size and no deployments.`,
  );
}
