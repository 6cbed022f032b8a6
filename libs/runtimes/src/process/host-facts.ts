import type { ConfinementGap } from '@berthage/contracts';
import type { Pool } from './cgroups/pool';
import type { Confinement } from './confinement';

/** What this host offers workers. Each `summary` is for people to read. */
export interface HostFacts {
  limits: { hasCgroups: boolean; summary: string; warnings: string[] };
  confinement: { gap: ConfinementGap | undefined; switchesUid: boolean; summary: string };
}

/** A string in the place of the pool is the reason why there is none. */
export function hostFactsOf(pool: Pool | string, confinement: Confinement, watchdogPollMs: number): HostFacts {
  return {
    limits:
      typeof pool === 'string'
        ? {
            hasCgroups: false,
            summary: `watchdog, which polls memory every ${watchdogPollMs} ms and does not limit CPU (${pool})`,
            warnings: [],
          }
        : { hasCgroups: true, summary: pool.describe(), warnings: pool.warnings() },
    confinement: { gap: confinement.gap, switchesUid: confinement.switchesUid, summary: confinement.describe() },
  };
}

export function bootLinesOf({ limits, confinement }: HostFacts): string[] {
  return [
    `Limits: ${limits.summary}`,
    `Confinement: ${confinement.summary}`,
    ...limits.warnings.map((warning) => `Warning: ${warning}`),
  ];
}
