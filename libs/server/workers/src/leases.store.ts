import { type HotPath, type Queries, Statement } from '@berthage/platform';

/** A 0.1.0 server does not know `until_copy`, so its pulse leaves the two columns different. */
const LAST_PULSE_OF_FIRST_RELEASE = 'CASE WHEN u.until = u.until_copy THEN u.first_release_at ELSE u.until END';

/** Extends the api's unbroken stretch of service to now, or starts a new one after a gap of more than `outageMs`. */
const RECORD_API_PULSE = new Statement<{ outageMs: number }>(
  'record-api-pulse',
  `INSERT INTO api_uptime AS u (id, since, until, until_copy) SELECT 1, at, at, at FROM clock_timestamp() AS at
  ON CONFLICT (id) DO UPDATE SET
    (until, until_copy) = (SELECT at, at FROM clock_timestamp() AS at),
    first_release_at = ${LAST_PULSE_OF_FIRST_RELEASE},
    since = CASE WHEN u.until < clock_timestamp() - @outageMs::float8 * interval '1 ms'
      THEN clock_timestamp() ELSE u.since END`,
  { staysPrepared: true },
);

const FIND_PULSE_OF_FIRST_RELEASE = new Statement<{ leaseMs: number }>(
  'find-pulse-of-first-release',
  `SELECT FROM api_uptime u WHERE ${LAST_PULSE_OF_FIRST_RELEASE} > now() - @leaseMs::float8 * interval '1 ms'`,
);

/** A worker that is being stopped has a deadline of its own, and sends no heartbeats while it cleans up. */
const FIND_SILENT_WORKERS = new Statement<{ leaseMs: number }, { id: string }>(
  'find-silent-workers',
  `SELECT w.id FROM workers w, api_uptime u
  WHERE w.exited_at IS NULL AND w.ready_at IS NOT NULL AND w.stop_requested_at IS NULL
    AND greatest(w.last_seen_at, u.since) < u.until - @leaseMs::float8 * interval '1 ms'`,
);

const API_UP_SINCE = new Statement<{ outageMs: number }, { since: Date }>(
  'api-up-since',
  `SELECT since FROM api_uptime WHERE until > now() - @outageMs::float8 * interval '1 ms'`,
  { staysPrepared: true },
);

/** How often an api process proves that it can write. */
export function pulseIntervalMs(leaseMs: number): number {
  return Math.min(1000, leaseMs / 6);
}

/** A gap of this length between pulses counts as an outage. */
function outageMs(leaseMs: number): number {
  return 3 * pulseIntervalMs(leaseMs);
}

export async function recordApiPulse(db: Queries, leaseMs: number): Promise<void> {
  await RECORD_API_PULSE.execute(db, { outageMs: outageMs(leaseMs) });
}

/** Whether an api process of 0.1.0 has been up within the last lease, as during an upgrade. */
export async function isFirstReleaseServing(db: Queries, leaseMs: number): Promise<boolean> {
  return (await FIND_PULSE_OF_FIRST_RELEASE.execute(db, { leaseMs })) > 0;
}

/**
 * Workers that were silent for a whole lease in which they could have been heard. Silence is measured within the
 * api's latest unbroken stretch of service, so an outage of the api or the database makes nobody lost.
 */
export async function findSilentWorkers(hotPath: HotPath, leaseMs: number): Promise<string[]> {
  return (await hotPath.run(FIND_SILENT_WORKERS, { leaseMs })).map(({ id }) => id);
}

/** When the api's present stretch of service began. Null while no api process is up, when no worker can become ready. */
export async function apiUpSince(db: Queries, leaseMs: number): Promise<Date | null> {
  return (await API_UP_SINCE.first(db, { outageMs: outageMs(leaseMs) }))?.since ?? null;
}
