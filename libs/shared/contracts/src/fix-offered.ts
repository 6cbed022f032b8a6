import type { Incident } from './runs';

export function hasRunsToRetry({ status, runs }: Incident): boolean {
  return status === 'open' && runs.some((run) => run.status === 'failed');
}

/** Whether asking for the incident's fix could do anything. */
export function isFixOffered(incident: Incident): boolean {
  const { fix, fixes } = incident;
  if (fix !== null && fix.status !== 'completed') return fix.status === 'failed';
  return hasRunsToRetry(incident) || (fix === null && fixes.some(({ command }) => command.includes(' worker-size ')));
}
