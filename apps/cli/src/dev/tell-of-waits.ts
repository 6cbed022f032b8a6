import { setTimeout as pause } from 'node:timers/promises';
import { ApiError, type Client, UnreachableError } from '@berthage/client';
import type { RunSummary } from '@berthage/contracts';
import { signalLines, statusView } from '../views/waits';
import type { Target } from './local-worker';
import { say, sayBelowOutput } from './say';

const LOOK_EVERY_MS = 1000;
const NEWEST_RUNS = 20;

/**
 * Prints a line when a run begins to wait. It has then left the worker, whose output would give no sign of why nothing
 * happens.
 */
export async function tellOfWaits(
  client: Client,
  { projectId, environment }: Target,
  quit: AbortSignal,
): Promise<void> {
  const waitOf = ({ id, stepCount, waitingFor }: RunSummary): string => [id, stepCount, waitingFor].join();
  const query = { environment, status: 'waiting', limit: NEWEST_RUNS } as const;
  let told = new Set<string>();
  while (!quit.aborted) {
    try {
      const { items } = await client.call('listRuns', { projectId, query });
      for (const run of items.filter((one) => !told.has(waitOf(one))).reverse()) {
        const steps = run.waitingFor === 'signal' ? await client.all('listSteps', { runId: run.id }) : [];
        sayBelowOutput(`${run.id} (${run.workflow}) is ${statusView(run, String)}`);
        for (const line of signalLines(run.id, steps)) say(line);
      }
      told = new Set(items.map(waitOf));
    } catch (error) {
      // The worker itself says when the server is away.
      if (!(error instanceof ApiError || error instanceof UnreachableError)) throw error;
    }
    await pause(LOOK_EVERY_MS, undefined, { ref: false });
  }
}
