// The marks are described under "Logs" in docs/reference/worker-protocol.md.

/** A longer line is cut, so that the server never reads a part of it that has no mark. */
const MAX_LINE_LENGTH = 60_000;
const CUT = '…';
/** A line's text with the character after it, if the line goes on, or else the end of an empty line. */
const LINE = new RegExp(`([^\\r\\n]{1,${MAX_LINE_LENGTH}})(?=([^\\r\\n]?))|(?<![^\\n])\\n`, 'gu');

/** The run, or the step of a run, whose code writes. */
export interface Author {
  runId: string;
  /** `RUN_ID` or `RUN_ID:STEP_ID`. */
  label: string;
  /** Whether the step or the attempt has ended, so that a line which it has begun may never be finished. */
  isOver(): boolean;
}

/**
 * Turns what runs write to one stream into marked text, and keeps their lines apart.
 *
 * One unfinished line is written as it comes, so that a kill does not lose it. The others are held until they end. When
 * one does, the line that stands unfinished on the stream is taken back, and is later written again from its start.
 */
export class LineMarker {
  private readonly unfinished = new Map<string, { author: Author; text: string }>();
  /** The label of the unfinished line that is at the end of the stream. */
  private written: string | undefined;
  /** The run that wrote last, if that left the stream in mid-line. */
  private runInMidLine: string | undefined;

  constructor(private readonly key: string) {}

  /** Returns what to write in the place of `text`. */
  convert(author: Author | undefined, text: string): string {
    const abandoned = this.releaseAbandoned();
    if (author === undefined || author.isOver()) return abandoned + this.takeBack() + this.marked(author, text);

    const { label } = author;
    const begun = this.unfinished.get(label)?.text ?? '';
    const lastLineAt = Math.max(text.lastIndexOf('\n'), text.lastIndexOf('\r')) + 1;
    const rest = lastLineAt > 0 ? text.slice(lastLineAt) : begun + text;
    const isTooLong = rest.length > MAX_LINE_LENGTH;
    if (rest === '') this.unfinished.delete(label);
    else this.unfinished.set(label, { author, text: isTooLong ? CUT : rest });

    const isBehindAnother = this.written !== undefined && this.written !== label;
    if (isBehindAnother && lastLineAt === 0 && !isTooLong) return abandoned;
    const toWrite = (this.written === label ? '' : begun) + text + (isTooLong ? `${CUT}\n` : '');
    const converted = (isBehindAnother ? this.takeBack() : '') + this.marked(author, toWrite);
    this.written = rest === '' || isTooLong ? undefined : label;
    return abandoned + converted;
  }

  /** Returns what to write now that an attempt of this run has ended. */
  finish(runId: string): string {
    const abandoned = this.releaseAbandoned();
    if (this.runInMidLine !== runId) return abandoned;
    this.runInMidLine = undefined;
    return `${abandoned}\n`;
  }

  /**
   * Gives the unfinished lines of authors that have ended. They get no newline, so that the server can still mask a
   * secret that one step began and the next one finished.
   */
  private releaseAbandoned(): string {
    let released = '';
    for (const [label, { author, text }] of this.unfinished) {
      if (!author.isOver()) continue;
      this.unfinished.delete(label);
      if (this.written === label) this.written = undefined;
      else released += this.takeBack() + this.marked(author, text);
    }
    return released;
  }

  private takeBack(): string {
    const label = this.written;
    this.written = undefined;
    return label === undefined ? '' : this.mark(`-${label}`);
  }

  private marked(author: Author | undefined, text: string): string {
    this.runInMidLine = text.endsWith('\n') || text.endsWith('\r') ? undefined : author?.runId;
    // Text from outside may look like a mark, and must not move a line to another run.
    const escaped = text.replaceAll(`\x1e${this.key}`, `␞${this.key}`);
    if (author === undefined) return escaped;
    const mark = this.mark(author.label);
    const lines = escaped.replace(
      LINE,
      (line, _, next?: string) => mark + line + (next ? `${CUT}\n${mark}${CUT}` : ''),
    );
    // A child process may write next, and its text is not this author's.
    return this.runInMidLine === undefined ? lines : lines + this.mark('');
  }

  private mark(label: string): string {
    return `\x1e${this.key}${label}\x1f`;
  }
}
