import { formatSize } from './format';
import type { Setup } from './setup';

/** Each setting of a setup by name, as the CLI and Studio show it. */
export function describeSetup(setup: Setup): Record<string, string> {
  const { size, escalation, concurrency, minReplicas, maxReplicas } = setup;
  return {
    Size: formatSize(size),
    Escalation: escalation ? `up to ${escalation.maxSize}` : 'off',
    'Runs per worker': String(concurrency),
    Workers: minReplicas === maxReplicas ? String(maxReplicas) : `${minReplicas} to ${maxReplicas}`,
  };
}

export function setupDifferences(from: Setup, to: Setup): [setting: string, from: string, to: string][] {
  const after = describeSetup(to);
  return Object.entries(describeSetup(from))
    .map(([setting, before]): [string, string, string] => [setting, before, after[setting] ?? ''])
    .filter(([, before, then]) => before !== then);
}
