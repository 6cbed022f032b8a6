import { setTimeout as pause } from 'node:timers/promises';
import type { Fleet } from '@berthage/fleet';
import { Drain, Log, Settings } from '@berthage/platform';
import type { INestApplication } from '@nestjs/common';

/** What jobs and the runtime get to close, even past the timeout or in a hurry. */
const LAST_WAIT_MS = 5000;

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
  const outOfTime = pause(Math.max(0, deadline - Date.now()), undefined, { ref: false, signal: hurry })
    .catch(() => undefined)
    .then(() => pause(LAST_WAIT_MS, true, { ref: false }));
  if ((await Promise.race([app.close(), outOfTime])) === true)
    log.warn('Jobs were cut off. The next controller does them again');
}
