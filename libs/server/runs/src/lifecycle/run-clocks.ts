// SQL for the two clocks that stand still while a run waits: its default timeout, and the time that old code is kept for it.
// Each fragment is for a statement that calls the run `r`.

export const DEFAULT_TIMEOUT_MS = 86_400_000;

/** The deadline of a run whose timeout is paused. It sorts last in the index, so no search for overdue runs reads the run. */
export const NO_DEADLINE = `'9999-01-01Z'::timestamptz`;

/** A 0.1.0 server does not set `has_own_timeout`, so the timeout's length is compared as well. */
export const HAS_DEFAULT_TIMEOUT = `NOT r.has_own_timeout AND r.timeout_ms = ${DEFAULT_TIMEOUT_MS}`;

/** Assignments that pause the default timeout. They leave alone one that the caller gave, or that is paused already. */
export const PAUSE_TIMEOUT = `
  timeout_left_ms = CASE WHEN ${HAS_DEFAULT_TIMEOUT}
    THEN coalesce(r.timeout_left_ms, (date_part('epoch', r.deadline_at - now()) * 1000)::bigint) END,
  deadline_at = CASE WHEN ${HAS_DEFAULT_TIMEOUT} THEN ${NO_DEADLINE} ELSE r.deadline_at END`;

/** The run's deadline if its timeout runs on from now. The time that a run was held counts toward no timeout. */
export const RESUMED_DEADLINE = `
  CASE WHEN r.timeout_left_ms IS NOT NULL THEN now() + r.timeout_left_ms * interval '1 ms'
    WHEN r.status = 'held' THEN r.deadline_at + (now() - r.waiting_since) ELSE r.deadline_at END`;

/** When the environment left the run's code, or now if it has not. A stopped one has not until another deployment is active. */
export const CODE_LEFT_AT = `(
  SELECT max(coalesce(
    CASE WHEN d.status = 'stopped'
      THEN (SELECT min(activated_at) FROM deployments WHERE environment_id = d.environment_id AND number > d.number)
      ELSE d.ended_at END,
    now()))
  FROM deployments d WHERE d.environment_id = r.environment_id AND d.artifact_id = r.artifact_id)`;

/**
 * An assignment that takes a wait off the time on old code. A run that had worked for 2 hours on old code when it began
 * to wait has been on it since 2 hours before it wakes.
 */
export const RESUME_OLD_CODE = `
  old_code_since = CASE WHEN r.status <> 'waiting' THEN r.old_code_since
    ELSE now() - greatest(interval '0', r.waiting_since - greatest(r.created_at, r.old_code_since, ${CODE_LEFT_AT})) END`;
