// A backup is gzipped lines of JSON: a header; for each table its columns, then its rows; the sequences; and an end with the
// SHA-256 of all before it. A row is an array of PostgreSQL's own text for each value, so nothing here parses one.
import { createHash } from 'node:crypto';
import { pipeline, type Readable } from 'node:stream';
import { createGunzip, createGzip } from 'node:zlib';
import { z } from 'zod';
import { StartupError } from '../settings';

const FORMAT = 1;
const NEWLINE = 0x0a;
const SIGNATURE = '{"kind":"berthage_backup",';

const Header = z.object({
  kind: z.literal('berthage_backup'),
  version: z.string(),
  createdAt: z.string(),
  migrations: z.array(z.object({ name: z.string(), checksum: z.string() })).min(1),
});

const Entry = z.discriminatedUnion('kind', [
  Header,
  z.object({ kind: z.literal('table'), name: z.string(), columns: z.array(z.string()) }),
  z.object({ kind: z.literal('sequence'), name: z.string(), value: z.string() }),
  z.object({ kind: z.literal('end'), sha256: z.string() }),
]);

export type BackupEntry = Exclude<z.infer<typeof Entry>, { kind: 'end' }> | { kind: 'rows'; rows: string[] };

export interface BackupSummary {
  /** Of the Berthage that made it. */
  version: string;
  createdAt: string;
  tables: number;
  rows: number;
}

/** Passes the entries on, and fills in `summary` as they go by. */
export function tally(entries: AsyncIterable<BackupEntry>): {
  entries: AsyncGenerator<BackupEntry>;
  summary: BackupSummary;
} {
  const summary = { version: '', createdAt: '', tables: 0, rows: 0 };
  async function* counted(): AsyncGenerator<BackupEntry> {
    for await (const entry of entries) {
      if (entry.kind === 'berthage_backup') [summary.version, summary.createdAt] = [entry.version, entry.createdAt];
      if (entry.kind === 'table') summary.tables++;
      if (entry.kind === 'rows') summary.rows += entry.rows.length;
      yield entry;
    }
  }
  return { entries: counted(), summary };
}

/** An error of `entries` reaches the reader through the stream. */
export function encodeBackup(entries: AsyncIterable<BackupEntry>): Readable {
  async function* lines(): AsyncGenerator<string> {
    const hash = createHash('sha256');
    for await (const entry of entries) {
      const { kind, ...fields } = entry;
      const format = kind === 'berthage_backup' ? FORMAT : undefined;
      for (const line of entry.kind === 'rows' ? entry.rows : [JSON.stringify({ kind, format, ...fields })]) {
        hash.update(line).update('\n');
        yield `${line}\n`;
      }
    }
    yield `${JSON.stringify({ kind: 'end', sha256: hash.digest('hex') })}\n`;
  }
  return pipeline(joined(lines()), createGzip({ level: 3 }), () => undefined);
}

/** Each write to zlib is a trip to its thread, so short lines go together. */
async function* joined(lines: AsyncIterable<string>): AsyncGenerator<string> {
  let text = '';
  for await (const line of lines) {
    text += line;
    if (text.length < 65_536) continue;
    yield text;
    text = '';
  }
  yield text;
}

const notABackup = (): Error => new StartupError('That file is not a Berthage backup.');
export const damaged = (why: string): Error => new StartupError(`The backup is damaged: ${why}.`);

/** The header comes first. It ends without throwing only if the whole file was sound. */
export async function* decodeBackup(file: Readable): AsyncGenerator<BackupEntry> {
  const hash = createHash('sha256');
  let [isFirst, hasEnded] = [true, false];
  for await (const line of linesOf(file)) {
    if (isFirst) checkFormat(line);
    if (hasEnded) throw damaged('it goes on after its end');
    const entry = line.startsWith('[') ? { kind: 'rows' as const, rows: [line] } : parseEntry(line);
    if (entry.kind === 'end') {
      if (entry.sha256 !== hash.digest('hex')) throw damaged('its checksum does not match');
      hasEnded = true;
      continue;
    }
    hash.update(line).update('\n');
    isFirst = false;
    yield entry;
  }
  if (!hasEnded) throw isFirst ? notABackup() : damaged('it is cut short');
}

function checkFormat(header: string): void {
  if (!header.startsWith(SIGNATURE)) throw notABackup();
  const format = Number(/^"format":(\d+)/.exec(header.slice(SIGNATURE.length))?.[1]);
  if (format > FORMAT)
    throw new StartupError(
      `The backup is from a newer Berthage: it has format ${format}, and this version reads up to ${FORMAT}. Upgrade Berthage.`,
    );
}

function parseEntry(line: string): z.infer<typeof Entry> {
  try {
    return Entry.parse(JSON.parse(line));
  } catch {
    throw damaged('a line cannot be read');
  }
}

/** Not readline, which reads ahead without bound and also ends a line at U+2028. */
async function* linesOf(file: Readable): AsyncGenerator<string> {
  let parts: Buffer[] = [];
  let hasRead = false;
  try {
    for await (let chunk of pipeline(file, createGunzip(), () => undefined) as AsyncIterable<Buffer>) {
      hasRead = true;
      for (let end; (end = chunk.indexOf(NEWLINE)) !== -1; chunk = chunk.subarray(end + 1)) {
        yield Buffer.concat([...parts, chunk.subarray(0, end)]).toString();
        parts = [];
      }
      parts.push(chunk);
    }
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (!code?.startsWith('Z_')) throw error;
    if (!hasRead && message === 'incorrect header check') throw notABackup();
    throw damaged(code === 'Z_BUF_ERROR' ? 'it is cut short' : message);
  }
}
