import { copyOf, defaultSize, findSize } from '@berthage/catalogue';
import type { Resources, Size, SizeSource } from '@berthage/contracts';
import { type EnvironmentState, type ProjectState, targetOf } from '../project-state';

const LEGACY_MEMORY_CAP_MIB = 1024;

export interface ResolvedSize {
  size: Size;
  source: SizeSource;
}

/** The size that a deploy to a managed environment would get now, and where it comes from. */
export function resolveSize({ catalogue, defaultSizeName }: ProjectState, environment: EnvironmentState): ResolvedSize {
  const { ownSize, lastActive, legacyResources } = environment;

  const own = ownSize.pinned ? lastActive?.size : findSize(catalogue, ownSize.name);
  if (own) return { size: copyOf(own), source: 'environment' };

  const projectDefault = findSize(catalogue, defaultSizeName);
  const deployed = targetOf(environment) ?? environment.stopped;
  if (projectDefault && (projectDefault.offered || deployed?.size.name === projectDefault.name)) {
    return { size: copyOf(projectDefault), source: 'project' };
  }

  if (lastActive) return { size: lastActive.size, source: 'last_deployed' };
  if (legacyResources) return { size: legacySize(legacyResources), source: 'last_deployed' };
  return { size: copyOf(defaultSize(catalogue)), source: 'default' };
}

/** What the environment runs at, or would if it were started. */
export function presentSize(state: ProjectState, environment: EnvironmentState): Size {
  return targetOf(environment)?.size ?? resolveSize(state, environment).size;
}

function legacySize({ cpuMillis, memoryMib }: Resources): Size {
  const capped = Math.min(memoryMib, LEGACY_MEMORY_CAP_MIB);
  return {
    name: null,
    label: 'Custom',
    cpuMillis,
    memoryMib: capped,
    memoryRequestMib: capped,
    priceMicrosPerHour: null,
  };
}
