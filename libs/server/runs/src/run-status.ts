import type { RunStatus } from '@berthage/contracts';

/** `limited` is the database's own. To everyone else such a run is `queued`, and waits for a concurrency limit. */
export type StoredRunStatus = RunStatus | 'limited';

/** SQL for the status of the run `r` as the API shows it. */
export const SHOWN_STATUS = `CASE r.status WHEN 'limited' THEN 'queued' ELSE r.status::text END`;

/** The second condition follows from the first, and lets PostgreSQL use the index `runs_under_limit`. */
export const IS_LIMITED = `status = 'limited' AND limit_stage IS NOT NULL`;
