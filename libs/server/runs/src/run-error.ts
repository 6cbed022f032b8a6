import type { RunError, RunErrorCode } from '@berthage/contracts';

export function runError(code: RunErrorCode, message: string, more: Partial<RunError> = {}): RunError {
  return { code, message, incidentId: null, stepId: null, stack: null, fixes: [], ...more };
}

/** The error of a run whose workflow let a call's unknown outcome escape. */
export function unknownOutcomeError(
  runId: string,
  call: { index: number; name: string },
  incidentId: string | null,
): RunError {
  const message = `The call to ${call.name} was cut off, and may or may not have taken effect. It was not repeated, and the workflow did not catch UnknownOutcomeError.`;
  const fix = {
    command: `berthage runs retry ${runId} --repeat-unknown`,
    description: 'makes the call again, with the same idempotency key',
  };
  return runError('UNKNOWN_OUTCOME', message, { incidentId, stepId: String(call.index), fixes: [fix] });
}
