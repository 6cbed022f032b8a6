const MAX_LINE_LENGTH = 8192;

export const OUTPUT_DROPPED = '[some output was dropped here]';

/** The mask for secrets looks for the ellipsis, since a secret may have been cut in two. */
export function cutLine(line: string, length: number): string {
  return line.length > length ? `${line.slice(0, length).toWellFormed()}…` : line;
}

export function storableLine(line: string): string {
  return cutLine(line, MAX_LINE_LENGTH).replaceAll('\0', '␀');
}
