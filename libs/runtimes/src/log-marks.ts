/* eslint-disable no-control-regex -- a mark stands between two control characters */
// An SDK marks what each run writes. The marks are described under "Logs" in docs/reference/worker-protocol.md.
import { CUT } from './log-text';

const MARK = /\x1e([0-9a-z]{6})(-?)(?:(run_[0-9a-z]{1,40})(?::(\d{1,9}))?)?\x1f/g;
/** What is left of a mark that a cut went through, before the cut and after it. */
const MARK_BEFORE_CUT = new RegExp(`\\x1e[\\w:-]{0,62}(?=${CUT}$)`);
const MARK_AFTER_CUT = new RegExp(`(?<=^${CUT})[\\w:-]{0,62}\\x1f`);

export interface AttributedText {
  runId: string | null;
  stepId: string | null;
  text: string;
}

/** Each worker's marks carry a key of its own, so that text which only looks like a mark stays text. */
export function logKeyOf(workerId: string): string {
  return workerId.slice(-6);
}

export function withoutMarks(line: string): string {
  return line.replace(MARK, '');
}

/** Takes a line of a worker's output apart by who wrote what. Nearly every line has one author. */
export function readMarks(line: string, key: string): AttributedText[] {
  let author: Omit<AttributedText, 'text'> = { runId: null, stepId: null };
  if (!line.includes(`\x1e${key}`)) return [{ ...author, text: line.replace(MARK_AFTER_CUT, '') }];

  const whole = line.replace(MARK_BEFORE_CUT, '').replace(MARK_AFTER_CUT, '');
  const byAuthor = new Map<string, AttributedText>();
  let last: AttributedText | undefined;
  const add = (text: string): void => {
    const name = `${author.runId}:${author.stepId}`;
    if (text === '' && author.runId === null) return;
    byAuthor.set(name, (last = byAuthor.get(name) ?? { ...author, text: '' }));
    last.text += text;
  };

  let from = 0;
  for (const match of whole.matchAll(MARK)) {
    const [mark, ownKey, takesBack, runId = null, stepId = null] = match;
    if (ownKey !== key) continue;
    add(whole.slice(from, match.index));
    from = match.index + mark.length;
    if (takesBack) byAuthor.delete(`${runId}:${stepId}`);
    author = takesBack ? { runId: null, stepId: null } : { runId, stepId };
  }
  // A runtime that shows an unfinished line puts its sign after the closing mark, and the mask needs it on the text.
  if (last && whole.slice(from) === CUT) last.text += CUT;
  else add(whole.slice(from));
  return [...byAuthor.values()];
}
