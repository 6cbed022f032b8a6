import { times } from './wait';

export const hog = (more) => ({ name: 'hog', does: 'allocate', amount: 300, policy: 'idempotent_retry', ...more });

/** Puts a hog and light runs on one worker, where all are in mid-step when the hog begins to allocate. */
export async function crowd(
  { agent, world },
  lightRuns,
  hogMoves = [hog({ gate: 'go' })],
  lightMoves = [{ name: 'light', gate: 'go', does: 'pause', amount: 700 }],
) {
  const light = await Promise.all(times(lightRuns, () => agent.submit(lightMoves)));
  const hogId = await agent.submit(hogMoves);
  for (const runId of [...light, hogId]) await agent.journalShows(runId, 'running');
  world.open('go');
  return { light, hogId };
}
