import { closeSync, openSync, readSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { StringDecoder } from 'node:string_decoder';
import type { OutputTails } from '../exit-report';
import { CUT, fromCharacterStart, OUTPUT_DROPPED, splitLines, startsCharacter } from '../log-text';
import type { LogSink } from '../runtime';
import { loadJson, MIB, saveJson } from './files';

const STREAMS = ['stdout', 'stderr'] as const;
const MAX_BYTES_PER_PASS = 256 * 1024;
const MAX_LINES_PER_PASS = 1000;
const MAX_BEHIND_BYTES = 4 * MIB;
const MAX_FILE_BYTES = 16 * MIB;
/** A file this large is emptied even if it has not been read. */
const MAX_UNREAD_FILE_BYTES = 64 * MIB;
const TAIL_BYTES = 64 * 1024;
const PREVIEW_AFTER_MS = 1000;
const MAX_PREVIEW_BYTES = 8000;
const [NEWLINE, CARRIAGE_RETURN] = [10, 13];

type Stream = (typeof STREAMS)[number];

/** A line whose end has not been written yet. */
interface OpenLine {
  offset: number;
  shownBytes: number;
  waitMs: number;
  waitingSince: number;
}

/** A worker writes to files, not pipes, so that it outlives the server and loses no line while the server is away. */
export class LogFiles {
  private offsets: Record<Stream, number>;
  private readonly openLines = new Map<Stream, OpenLine>();
  /** How often each file was emptied unread since a line last said so. */
  private readonly drops: Record<Stream, number> = { stdout: 0, stderr: 0 };

  constructor(private readonly folder: string) {
    this.offsets = (loadJson(join(folder, 'offsets.json')) as Record<Stream, number> | undefined) ?? {
      stdout: 0,
      stderr: 0,
    };
  }

  openForWorker(stream: Stream): number {
    return openSync(join(this.folder, stream), 'a', 0o600);
  }

  /** A worker that writes faster than this collects loses its older lines, and a line says so. */
  async collect(sink: LogSink, workerHasEnded: boolean): Promise<void> {
    const [offsets, drops] = [{ ...this.offsets }, { ...this.drops }];
    const lines = STREAMS.flatMap((stream) => {
      const size = this.sizeOf(stream);
      const from = offsets[stream] > size ? 0 : offsets[stream];
      const start = workerHasEnded || size - from > MAX_BEHIND_BYTES ? Math.max(from, size - MAX_BYTES_PER_PASS) : from;
      const unread = this.read(stream, start, Math.min(size - start, MAX_BYTES_PER_PASS));
      const bytes = workerHasEnded ? unread : wholeLinesOf(unread);
      const isCut = !workerHasEnded && bytes.length > 0 && !endsLine(bytes.at(-1));
      offsets[stream] = start + bytes.length;
      const all = bytes.length > 0 ? this.linesAt(stream, start, bytes, isCut) : this.preview(stream, start, unread);
      const dropped = start > from || drops[stream] > 0 || all.length > MAX_LINES_PER_PASS ? [OUTPUT_DROPPED] : [];
      return [...dropped, ...all.slice(-MAX_LINES_PER_PASS)].map((text) => ({ stream, text }));
    });
    if (lines.length > 0) await sink(lines);
    else if (STREAMS.every((stream) => offsets[stream] <= this.offsets[stream])) return;

    for (const stream of STREAMS) {
      // If the file was emptied while the lines were being stored, then it has to be read from its start.
      if ((this.drops[stream] -= drops[stream]) > 0) continue;
      this.offsets[stream] = offsets[stream];
      if (offsets[stream] > MAX_FILE_BYTES && offsets[stream] === this.sizeOf(stream)) this.empty(stream);
    }
    saveJson(join(this.folder, 'offsets.json'), this.offsets);
  }

  /** Call often. It does not depend on `collect`, which stands still for as long as the database does. */
  limitSize(): void {
    for (const stream of STREAMS) {
      if (this.sizeOf(stream) <= MAX_UNREAD_FILE_BYTES) continue;
      this.drops[stream]++;
      this.empty(stream);
    }
  }

  tails(): OutputTails {
    const tail = (stream: Stream): string[] => {
      const start = Math.max(0, this.sizeOf(stream) - TAIL_BYTES);
      return this.linesAt(stream, start, this.read(stream, start, this.sizeOf(stream) - start), false);
    };
    const writtenAt = (stream: Stream): number =>
      statSync(join(this.folder, stream), { throwIfNoEntry: false })?.mtimeMs ?? 0;
    return { stdout: tail('stdout'), stderr: tail('stderr'), isStdoutLater: writtenAt('stdout') > writtenAt('stderr') };
  }

  /** The worker appends, so it carries on at the start of the emptied file. */
  private empty(stream: Stream): void {
    truncateSync(join(this.folder, stream));
    this.offsets[stream] = 0;
  }

  /** The byte before `start` tells whether these bytes begin a line, go on with one, or finish a CRLF. */
  private linesAt(stream: Stream, start: number, bytes: Buffer, isCut: boolean): string[] {
    const before = this.byteBefore(stream, start);
    const finishesCrlf = before === CARRIAGE_RETURN && bytes[0] === NEWLINE;
    const text = endsLine(before)
      ? bytes.toString('utf8', finishesCrlf ? 1 : 0)
      : CUT + fromCharacterStart(bytes).toString();
    return splitLines(isCut ? text + CUT : text);
  }

  /**
   * Shows the start of a line that has waited for its end, and again at doubling intervals if it grows. The line stays
   * unread and is stored whole once it ends, so a secret that is written in two parts is still found.
   */
  private preview(stream: Stream, offset: number, unread: Buffer): string[] {
    if (unread.length === 0 || !endsLine(this.byteBefore(stream, offset))) return [];
    const open = this.openLines.get(stream);
    const [bytes, now] = [unread.subarray(0, MAX_PREVIEW_BYTES), Date.now()];
    if (open?.offset !== offset) {
      this.openLines.set(stream, { offset, shownBytes: 0, waitMs: PREVIEW_AFTER_MS, waitingSince: now });
      return [];
    }
    if (bytes.length === open.shownBytes || now < open.waitingSince + open.waitMs) return [];
    this.openLines.set(stream, { offset, shownBytes: bytes.length, waitMs: 2 * open.waitMs, waitingSince: now });
    // The decoder holds back a character that is not complete.
    return [new StringDecoder().write(bytes) + CUT];
  }

  private byteBefore(stream: Stream, offset: number): number | undefined {
    return offset === 0 ? NEWLINE : this.read(stream, offset - 1, 1)[0];
  }

  private sizeOf(stream: Stream): number {
    return statSync(join(this.folder, stream), { throwIfNoEntry: false })?.size ?? 0;
  }

  private read(stream: Stream, position: number, length: number): Buffer {
    const bytes = Buffer.alloc(length);
    if (length === 0) return bytes;
    const file = openSync(join(this.folder, stream), 'r');
    try {
      return bytes.subarray(0, readSync(file, bytes, 0, length, position));
    } finally {
      closeSync(file);
    }
  }
}

function endsLine(byte: number | undefined): boolean {
  return byte === NEWLINE || byte === CARRIAGE_RETURN;
}

/** The first whole lines, so few that one worker's flood cannot keep the database from everyone else. */
function wholeLinesOf(bytes: Buffer): Buffer {
  let end = 0;
  for (let line = 0; line < MAX_LINES_PER_PASS && bytes.includes(NEWLINE, end); line++)
    end = bytes.indexOf(NEWLINE, end) + 1;
  if (!bytes.includes(NEWLINE, end)) end = Math.max(end, bytes.lastIndexOf(CARRIAGE_RETURN) + 1);
  // A line that fills a whole pass is taken in parts, each of which ends before the first byte of a character.
  if (end === 0 && bytes.length === MAX_BYTES_PER_PASS)
    end = bytes.length - 4 + bytes.subarray(-4).findLastIndex(startsCharacter);
  return bytes.subarray(0, end);
}
