import { closeSync, openSync, readSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { OUTPUT_DROPPED, storableLine } from '../log-text';
import type { LogSink } from '../runtime';
import { loadJson, MIB, saveJson } from './files';

const STREAMS = ['stdout', 'stderr'] as const;
const MAX_BYTES_PER_PASS = 256 * 1024;
const MAX_LINES_PER_PASS = 1000;
const MAX_BEHIND_BYTES = 4 * MIB;
const MAX_FILE_BYTES = 16 * MIB;
const NEWLINE = 10;

type Stream = (typeof STREAMS)[number];

/** A worker writes to files, not pipes, so that it outlives the server and loses no line while the server is away. */
export class LogFiles {
  private offsets: Record<Stream, number>;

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
    const offsets = { ...this.offsets };
    const lines = STREAMS.flatMap((stream) => {
      const size = this.sizeOf(stream);
      const from = offsets[stream] > size ? 0 : offsets[stream];
      const start = workerHasEnded || size - from > MAX_BEHIND_BYTES ? Math.max(from, size - MAX_BYTES_PER_PASS) : from;
      const unread = this.read(stream, start, Math.min(size - start, MAX_BYTES_PER_PASS));
      const bytes = workerHasEnded ? unread : wholeLinesOf(unread);
      offsets[stream] = start + bytes.length;
      const all = splitLines(bytes);
      const dropped = start > from || all.length > MAX_LINES_PER_PASS ? [OUTPUT_DROPPED] : [];
      return [...dropped, ...all.slice(-MAX_LINES_PER_PASS)].map((text) => ({ stream, text }));
    });
    if (lines.length === 0) return;

    await sink(lines);
    for (const stream of STREAMS) {
      const size = this.sizeOf(stream);
      // The worker appends, so it carries on at the start of the emptied file. A file is emptied once it has been read, or is far too large.
      if (size > MAX_FILE_BYTES && (offsets[stream] === size || size > 4 * MAX_FILE_BYTES)) {
        truncateSync(join(this.folder, stream));
        offsets[stream] = 0;
      }
    }
    saveJson(join(this.folder, 'offsets.json'), (this.offsets = offsets));
  }

  tail(stream: Stream): string[] {
    const size = this.sizeOf(stream);
    const length = Math.min(size, 64 * 1024);
    return splitLines(this.read(stream, size - length, length));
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

/** The first whole lines, so few that one worker's flood cannot keep the database from everyone else. */
function wholeLinesOf(bytes: Buffer): Buffer {
  let end = 0;
  for (let line = 0; line < MAX_LINES_PER_PASS && bytes.includes(NEWLINE, end); line++)
    end = bytes.indexOf(NEWLINE, end) + 1;
  // A line that fills a whole pass is taken in parts.
  return end === 0 && bytes.length === MAX_BYTES_PER_PASS ? bytes : bytes.subarray(0, end);
}

function splitLines(bytes: Buffer): string[] {
  if (bytes.length === 0) return [];
  const lines = bytes
    .toString('utf8')
    .replace(/\r?\n$/, '')
    .split(/\r?\n/);
  return lines.map(storableLine);
}
