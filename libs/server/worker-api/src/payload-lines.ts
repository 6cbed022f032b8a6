import { type AttemptWrite, ON_NEXT_LINE } from '@berthage/contracts';
import { Problem } from '@berthage/platform';

export const NEWLINE = 0x0a;

export const utf8 = new TextDecoder('utf-8', { fatal: true });

/**
 * Gives the writes the long payloads that followed their message on a channel, one on each line. Inside the message, each
 * would have been escaped and parsed twice. A line is used once, so the writes are never larger than what was sent.
 */
export function insertPayloads(writes: readonly AttemptWrite[], lines: Buffer): void {
  let start = 0;
  const nextLine = (): string => {
    const end = lines.indexOf(NEWLINE, start);
    if (end === -1) throw refusal('has too few lines');
    const line = lines.subarray(start, end);
    start = end + 1;
    try {
      return utf8.decode(line);
    } catch {
      throw refusal('is not UTF-8 text');
    }
  };
  for (const { steps, end } of writes) {
    for (const step of steps) {
      if (step.input === ON_NEXT_LINE) step.input = nextLine();
      if (step.result === ON_NEXT_LINE) step.result = nextLine();
    }
    if (end?.outcome === 'completed' && end.output === ON_NEXT_LINE) end.output = nextLine();
  }
  if (start < lines.length) throw refusal('has too many lines');
}

function refusal(message: string): Problem {
  return Problem.invalid({ field: 'body', message });
}
