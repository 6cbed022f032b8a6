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
