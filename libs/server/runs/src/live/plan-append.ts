// A run's live output is one text, with a line for each event: its type, a space, and its data as JSON. A place in that text is an
// offset in bytes. It is stored in small pieces, so that a follower holds little of it at a time, however large a chunk is.
import type { OutputEntry } from '@berthage/contracts';

/** In UTF-8, such a piece is still smaller than a follower's page. */
const MAX_PIECE_LENGTH = 16 * 1024;
/** Resets go on past the bound, or text that a step has taken back would stay on show. They get this much more room. */
const BYTES_AFTER_TRUNCATION = 64 * 1024;
const TRUNCATED = 'truncated {}\n';

export interface StoredOutput {
  storedBytes: number;
  isTruncated: boolean;
}

export interface AppendPlan {
  /** `end` counts from the start of the first piece. */
  pieces: { end: number; text: string }[];
  stepIndexes: number[];
  /** The plan holds only if the output is still truncated or not as `wasTruncated` says, and no longer than this. */
  maxStoredBytes: number;
  wasTruncated: boolean;
  isTruncated: boolean;
}

/** What to store of a worker's entries: all that fit within `maxBytes`, then `truncated`, and from there on only resets. */
export function planAppend(entries: readonly OutputEntry[], stored: StoredOutput, maxBytes: number): AppendPlan {
  const lines: string[] = [];
  const stepIndexes = new Set<number>();
  let { storedBytes: bytes, isTruncated } = stored;
  for (const entry of entries) {
    if (isTruncated && entry.value !== undefined) continue;
    const line = lineOf(entry);
    const lineBytes = Buffer.byteLength(line);
    if (!isTruncated && bytes + lineBytes > maxBytes) {
      isTruncated = true;
      lines.push(TRUNCATED);
      bytes += TRUNCATED.length;
      if (entry.value !== undefined) continue;
    }
    if (bytes + lineBytes > maxBytes + BYTES_AFTER_TRUNCATION) break;
    lines.push(line);
    stepIndexes.add(entry.index);
    bytes += lineBytes;
  }
  return {
    pieces: toPieces(lines),
    stepIndexes: [...stepIndexes],
    maxStoredBytes: stored.storedBytes + (isTruncated ? 0 : maxBytes - bytes),
    wasTruncated: stored.isTruncated,
    isTruncated,
  };
}

/** In valid JSON a line break can only be white space, so taking it out changes no value. */
function lineOf({ index, value }: OutputEntry): string {
  if (value === undefined) return `reset {"stepId":"${index}"}\n`;
  return `chunk {"stepId":"${index}","value":${value.replace(/[\r\n]/g, '')}}\n`;
}

/** Only a line that is longer than a piece is cut, so a piece never ends within an event's type. */
function toPieces(lines: readonly string[]): AppendPlan['pieces'] {
  const texts: string[] = [];
  let text = '';
  for (const line of lines) {
    if (text !== '' && text.length + line.length > MAX_PIECE_LENGTH) {
      texts.push(text);
      text = '';
    }
    text += line;
    while (text.length > MAX_PIECE_LENGTH) {
      const cutsPair = (text.codePointAt(MAX_PIECE_LENGTH - 1) ?? 0) > 0xffff;
      const length = cutsPair ? MAX_PIECE_LENGTH - 1 : MAX_PIECE_LENGTH;
      texts.push(text.slice(0, length));
      text = text.slice(length);
    }
  }
  if (text !== '') texts.push(text);
  let end = 0;
  return texts.map((piece) => ({ end: (end += Buffer.byteLength(piece)), text: piece }));
}
