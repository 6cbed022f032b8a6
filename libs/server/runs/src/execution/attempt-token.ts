export interface AttemptId {
  runId: string;
  attempt: number;
}

/** The token is no secret: it counts only together with the credential of the worker that holds the attempt. */
export function attemptToken({ runId, attempt }: AttemptId): string {
  return `${runId}.${attempt}`;
}

export function parseAttemptToken(token: string): AttemptId {
  const dot = token.indexOf('.');
  return { runId: token.slice(0, dot), attempt: Number(token.slice(dot + 1)) };
}
