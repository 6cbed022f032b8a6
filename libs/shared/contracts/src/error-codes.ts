// `npm run surface` writes docs/reference/errors.md from the comments in this file.

export const problemStatus = {
  /** The request is malformed. `errors` names each field that is wrong. */
  VALIDATION_FAILED: 400,
  /** The credential is missing, unknown, expired or revoked. */
  UNAUTHENTICATED: 401,
  /** The credential lacks the role or the scope. */
  FORBIDDEN: 403,
  /** An operator has suspended the organization. */
  ORG_SUSPENDED: 403,
  /** Only a person can change a size or a ceiling. */
  SERVICE_TOKEN_CANNOT_RESIZE: 403,
  /** There is no such thing, or it belongs to another tenant. */
  NOT_FOUND: 404,
  /** The name is taken. */
  ALREADY_EXISTS: 409,
  /** The request makes no sense in the present state, such as a signal for a run that has ended. */
  INVALID_STATE: 409,
  /** What was to be deleted has unfinished runs. `?force=true` cancels them. */
  IN_USE: 409,
  /** Nothing is deployed to the environment. */
  NOT_DEPLOYED: 409,
  /** The change does not fit the project's quota. The answer has `quota`, `needed` and `fixes`. */
  QUOTA_EXCEEDED: 409,
  /** There are too many of something, such as keys, secrets or unread signals. */
  LIMIT_REACHED: 409,
  /** A retry could repeat a call that has already taken effect. */
  RETRY_WOULD_REPEAT: 409,
  /** A worker wrote to a run that it no longer holds. */
  STALE_ATTEMPT: 409,
  /** Something has changed since the preview that `If-Match` names. */
  DRY_RUN_STALE: 412,
  /** A field no longer has the value that `expect` gave. `errors` has the present values. */
  PRECONDITION_FAILED: 412,
  /** The body or a payload in it is past its limit. */
  PAYLOAD_TOO_LARGE: 413,
  /** The route does not take this `Content-Type`. */
  UNSUPPORTED_MEDIA_TYPE: 415,
  /** The `Idempotency-Key` was used before, with another path or body. */
  IDEMPOTENCY_KEY_REUSED: 422,
  /** Berthage does not run this environment's workers, so it has no size. */
  SIZE_NOT_APPLICABLE: 422,
  /** The size is no longer offered. */
  SIZE_RETIRED: 422,
  /** The host cannot hold the size, or a run asks for more memory than its environment allows. */
  SIZE_TOO_LARGE: 422,
  /** There is no size of that name. */
  SIZE_UNKNOWN: 422,
  /** The deployed code has no workflow of that name. */
  WORKFLOW_UNKNOWN: 422,
  /** There were too many requests, large transfers or sign-in tries, or the environment's queue is full. See `Retry-After`. */
  RATE_LIMITED: 429,
  /** The server failed. Its log has the cause, under the `requestId`. */
  INTERNAL: 500,
  /** The database is away or busy. The change may have been made, so repeat it with the same key, after `Retry-After`. */
  UNAVAILABLE: 503,
} as const;
export type ProblemCode = keyof typeof problemStatus;

export const runErrorCodes = [
  /** The workflow threw an error, or did not catch one from a step. */
  'WORKFLOW_ERROR',
  /** The worker that took the run has no workflow of that name. */
  'WORKFLOW_UNKNOWN',
  /** On a replay, the workflow called other steps than before. Move whatever can differ into a step. */
  'REPLAY_MISMATCH',
  /** The input does not fit the workflow's schema. The message names the fields. */
  'INVALID_INPUT',
  /** The run has too many steps, or their results are too large together. Split it into child runs. */
  'JOURNAL_TOO_LARGE',
  /** The run filled its worker three times, or once during an unsafe call. Its incident has the fix. */
  'WORKER_OOM_KILLED',
  /** The run's worker kept dying for another reason, or did so once during an unsafe call. See the worker's log. */
  'WORKER_TERMINATED',
  /** The host kept running out of memory. It needs more memory or fewer workers, and a larger size will not help. */
  'HOST_MEMORY_LOW',
  /** An unsafe call was cut off, and the workflow did not catch `UnknownOutcomeError`. */
  'UNKNOWN_OUTCOME',
  /** The run was on old code that was retired, or that it had been running on for too long after a deploy. */
  'ARTIFACT_RETIRED',
  /** The run passed its timeout. */
  'TIMED_OUT',
  /** Nobody resolved a held call in time. */
  'HOLD_EXPIRED',
] as const;
export type RunErrorCode = (typeof runErrorCodes)[number];
