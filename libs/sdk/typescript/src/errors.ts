/** A call was cut off and not repeated. It may or may not have taken effect. */
export class UnknownOutcomeError extends Error {
  override readonly name = 'UnknownOutcomeError';

  constructor(
    readonly tool: string,
    readonly idempotencyKey: string,
  ) {
    super(`The call to ${tool} was cut off, and may or may not have taken effect.`);
  }
}

/**
 * What a step or a tool threw, as the journal holds it: its name, message, stack, cause and plain fields such as `code`.
 * The workflow gets this on the first run too, so that it cannot tell a replay from it.
 */
export class StepError extends Error {
  declare readonly code?: string | number;
  declare readonly status?: string | number;
  declare readonly cause?: StepError;
}

/** The signal that `ctx.waitFor` waited for did not come in time. */
export class WaitTimeoutError extends Error {
  override readonly name = 'WaitTimeoutError';

  constructor(readonly signal: string) {
    super(`The signal ${signal} did not come in time.`);
  }
}

/** A child run failed, was cancelled, or could not be started. */
export class ChildRunError extends Error {
  override readonly name = 'ChildRunError';

  /** `code` is that of the child's error, `CANCELLED`, or why it was not started, in which case `runId` is null. */
  constructor(
    message: string,
    readonly code: string,
    readonly runId: string | null,
  ) {
    super(message);
  }
}
