import type { Mask } from '@berthage/projects';
import { CUT } from '@berthage/runtimes';

// Secrets are masked before a line is cut, so that no cut can leave a part of one showing.

const MAX_LINE_LENGTH = 8192;
const MAX_LAST_LINE_LENGTH = 500;

/** A long line goes on in further ones. */
export function storableLines(line: string, mask: Mask): string[] {
  const parts = [];
  let rest = storable(mask(line));
  while (rest.length > MAX_LINE_LENGTH) {
    const at = characterStart(rest, MAX_LINE_LENGTH);
    parts.push(rest.slice(0, at) + CUT);
    rest = CUT + rest.slice(at);
  }
  return [...parts, rest];
}

/** For the lines that are kept with an exit. A long one loses its middle, since an error is often at the end. */
export function shortLine(line: string, mask: Mask): string {
  const text = storable(mask(line));
  if (text.length <= MAX_LAST_LINE_LENGTH) return text;
  const half = MAX_LAST_LINE_LENGTH / 2;
  return text.slice(0, characterStart(text, half)) + CUT + text.slice(characterStart(text, text.length - half));
}

/** PostgreSQL's text cannot hold a NUL. */
function storable(text: string): string {
  return text.replaceAll('\0', '␀');
}

/** Steps back from the second half of a surrogate pair. */
function characterStart(text: string, at: number): number {
  return (text.codePointAt(at - 1) ?? 0) > 0xffff ? at - 1 : at;
}
