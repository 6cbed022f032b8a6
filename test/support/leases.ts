import { until } from './wait';

/**
 * Has the server take silent workers for lost without the wait, by moving their last heartbeat an hour back. Silence
 * counts only while the API is up, so its start moves too. This is repeated, since a last heartbeat may still arrive.
 */
export function expireLeases(site, workerIds) {
  return until(
    () =>
      site.sql(
        `WITH uptime AS (UPDATE api_uptime SET since = least(since, now() - interval '1 hour'))
         UPDATE workers SET last_seen_at = now() - interval '1 hour' WHERE id = ANY($1) AND status <> 'exited' RETURNING id`,
        [workerIds],
      ),
    (live) => live.length === 0,
  );
}
