import type { Size } from '@berthage/contracts';

/**
 * What a queued run needs of a worker. Suspects, escalated runs, experiments and runs on older code differ from
 * ordinary ones only here. Null means the environment's own artifact, its own size, and any number of neighbours.
 */
export interface Placement {
  artifactId: string | null;
  size: Size | null;
  maxSharing: number | null;
}

export const ANYWHERE: Placement = { artifactId: null, size: null, maxSharing: null };

/** A spare worker serves a lane that no run is ever in, until the controller gives it another placement or none. */
export const SPARE: Placement = { ...ANYWHERE, maxSharing: 0 };

export function isSpare(placement: Placement | null): boolean {
  return placement?.maxSharing === SPARE.maxSharing;
}

/** Equal for placements that the same worker can serve. The SQL function run_lane draws the same lines. */
export function laneOf({ artifactId, size, maxSharing }: Placement): string {
  return [artifactId, size?.cpuMillis, size?.memoryMib, maxSharing].join('/');
}
