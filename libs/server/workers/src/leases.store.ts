import type { Queries } from '@berthage/platform';

/** How often an api process proves that it can write. A gap of three such intervals counts as an outage. */
export function pulseIntervalMs(leaseMs: number): number {
  return Math.min(1000, leaseMs / 6);
}

export async function recordApiPulse(db: Queries, leaseMs: number): Promise<void> {
  await db.$executeRaw`
    INSERT INTO api_uptime AS u (id, since, until) VALUES (1, clock_timestamp(), clock_timestamp())
    ON CONFLICT (id) DO UPDATE SET until = clock_timestamp(),
      since = CASE WHEN u.until < clock_timestamp() - ${3 * pulseIntervalMs(leaseMs)}::float8 * interval '1 ms' THEN clock_timestamp() ELSE u.since END`;
}

/**
 * Workers that were silent for a whole lease in which they could have been heard. Silence is measured within the
 * api's latest unbroken stretch of service, so an outage of the api or the database makes nobody lost.
 */
export async function findSilentWorkers(db: Queries, leaseMs: number): Promise<string[]> {
  const rows = await db.$queryRaw<{ id: string }[]>`
    SELECT w.id FROM workers w, api_uptime u
    WHERE w.exited_at IS NULL AND w.ready_at IS NOT NULL
      AND greatest(w.last_seen_at, u.since) < u.until - ${leaseMs}::float8 * interval '1 ms'`;
  return rows.map(({ id }) => id);
}

/** When the api's present stretch of service began. Null while no api process is up, when no worker can become ready. */
export async function apiUpSince(db: Queries, leaseMs: number): Promise<Date | null> {
  const [uptime] = await db.$queryRaw<{ since: Date }[]>`
    SELECT since FROM api_uptime WHERE until > now() - ${3 * pulseIntervalMs(leaseMs)}::float8 * interval '1 ms'`;
  return uptime?.since ?? null;
}
