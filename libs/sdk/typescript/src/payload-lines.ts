import { type AttemptWrite, ON_NEXT_LINE } from '@berthage/contracts';

const MIN_PAYLOAD_LENGTH = 512;
/** Less than this fits in the message's own line, which the server takes without waiting for room. */
const MIN_TOTAL_LENGTH = 4000;

/** A message for a channel, and the lines that follow it. */
export interface ChannelMessage {
  body: object;
  payloadLines?: string[];
}

/** Moves the long payloads of a record to lines of their own, where they need no escaping. The writes are left unchanged. */
export function withPayloadsApart(writes: readonly AttemptWrite[]): ChannelMessage {
  if (lengthOfPayloads(writes) < MIN_TOTAL_LENGTH) return { body: { writes } };
  const payloadLines: string[] = [];
  const moveIfLong = (payload: string | undefined): string | undefined => {
    // A signal's value is stored as its sender wrote it, which may be on several lines.
    if (payload === undefined || payload.length < MIN_PAYLOAD_LENGTH || payload.includes('\n')) return payload;
    payloadLines.push(`${payload}\n`);
    return ON_NEXT_LINE;
  };
  const shortened = writes.map(({ token, steps, end }) => ({
    token,
    steps: steps.map((step) => ({ ...step, input: moveIfLong(step.input), result: moveIfLong(step.result) })),
    end: end?.outcome === 'completed' ? { ...end, output: moveIfLong(end.output) } : end,
  }));
  return { body: { writes: shortened }, payloadLines };
}

function lengthOfPayloads(writes: readonly AttemptWrite[]): number {
  let length = 0;
  for (const { steps, end } of writes) {
    for (const { input = '', result = '' } of steps) length += input.length + result.length;
    if (end?.outcome === 'completed') length += end.output?.length ?? 0;
  }
  return length;
}
