import { setTimeout as pause } from 'node:timers/promises';
import type { Fleet } from '@berthage/fleet';
import { Drain, Log, Settings } from '@berthage/platform';
import type { INestApplication } from '@nestjs/common';

/** What jobs get even when requests have used up the timeout. */
const MIN_JOB_WAIT_MS = 2000;

/** Stops in the order that fails nothing: readiness, workers if they are to go, requests, and then jobs. */
export async function drainAndClose(
  app: INestApplication,
  fleet: Fleet | undefined,
  hurry: AbortSignal,
): Promise<void> {
  const [settings, log, drain] = [app.get(Settings), app.get(Log), app.get(Drain)];
  log.info('Stopping');
  drain.begin();
  await pause(settings.shutdownDelayMs, undefined, { signal: hurry }).catch(() => undefined);
  if (settings.drainsOnShutdown)
    await fleet?.drainAll(hurry).catch((error: unknown) => log.failure('Draining the workers failed', error));

  const deadline = Date.now() + settings.shutdownTimeoutMs;
  await drain.finish(() => hurry.aborted || Date.now() > deadline);
  const timedOut = pause(Math.max(MIN_JOB_WAIT_MS, deadline - Date.now()), true, { ref: false });
  if ((await Promise.race([app.close(), timedOut])) === true)
    log.warn('Jobs were still running at BERTHAGE_SHUTDOWN_TIMEOUT_MS. The next controller does them again');
}
