import type { RunSummary } from './types.js';

/** The server refused a request. If no server answered, `code` is `UNREACHABLE` and `status` is 0. */
export class BerthageError extends Error {
  override readonly name = 'BerthageError';

  constructor(
    readonly code: string,
    message: string,
    readonly status = 0,
    options?: { cause?: unknown },
  ) {
    super(message, options);
  }
}

/** The run has failed, with the `code` of its error, or was cancelled, with `CANCELLED`. */
export class RunFailedError extends Error {
  override readonly name = 'RunFailedError';
  readonly code: string;

  constructor(readonly run: RunSummary) {
    super(run.error ? `${run.id} failed: ${run.error.message}` : `${run.id} was ${run.status}.`);
    this.code = run.error?.code ?? 'CANCELLED';
  }
}
