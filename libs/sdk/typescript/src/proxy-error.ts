import { explainProxyAnswer, type OutputWrite, type ProxyAnswer } from '@berthage/contracts';

/** Something between the worker and the server answered in the server's place. */
export class ProxyError extends Error {
  readonly status: number;

  constructor(server: string, answer: ProxyAnswer) {
    super(explainProxyAnswer(server, answer));
    this.status = answer.status;
  }
}

/** Such a request is never repeated, since it would be refused each time. */
export function isTooLarge(error: unknown): error is ProxyError {
  return error instanceof ProxyError && error.status === 413;
}

/** Drops the chunks that are over half as long as the longest. `losers` are the tokens of the attempts that had them. */
export function withoutLargestChunks(writes: readonly OutputWrite[]): { rest: OutputWrite[]; losers: string[] } {
  const longest = writes
    .flatMap(({ entries }) => entries)
    .reduce((most, { value = '' }) => Math.max(most, value.length), 0);
  const rest: OutputWrite[] = [];
  const losers: string[] = [];
  for (const write of writes) {
    const entries = write.entries.filter(({ value = '' }) => value.length <= longest / 2);
    if (entries.length < write.entries.length) losers.push(write.token);
    if (entries.length > 0) rest.push({ ...write, entries });
  }
  return { rest, losers };
}
