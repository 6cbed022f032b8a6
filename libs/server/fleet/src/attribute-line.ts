import type { Mask } from '@berthage/projects';
import { type AttributedText, readMarks } from '@berthage/runtimes';

/** A worker's lines are bounded by their number, so one of them must not turn into thousands. */
const MAX_AUTHORS_PER_LINE = 8;

/**
 * The lines to store for one line of a worker's output, not yet masked. Text that its author left without a newline
 * becomes a line of its own, unless a secret runs on into what follows: only together would the two parts be masked.
 */
export function attributeLine(line: string, key: string, mask: Mask): AttributedText[] {
  const parts = readMarks(line, key);
  if (parts.length <= 1) return parts;
  const texts = parts.map(({ text }) => text);
  const joined = texts.join('');
  if (parts.length <= MAX_AUTHORS_PER_LINE && texts.map(mask).join('') === mask(joined)) return parts;
  const [runId = null, ...otherRuns] = new Set(parts.map((part) => part.runId));
  return [{ runId: otherRuns.length === 0 ? runId : null, stepId: null, text: joined }];
}
