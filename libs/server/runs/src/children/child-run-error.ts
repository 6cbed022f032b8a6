const MAX_MESSAGE_LENGTH = 2000;

/** The result of a wait for a child that did not complete. `runId` is null if the child could not be started. */
export function childRunError(code: string, runId: string | null, message: string): string {
  const shortened = message.length > MAX_MESSAGE_LENGTH ? `${message.slice(0, MAX_MESSAGE_LENGTH)}…` : message;
  return JSON.stringify({ name: 'ChildRunError', message: shortened.toWellFormed(), code, runId });
}
