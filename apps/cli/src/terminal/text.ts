import type { Writable } from 'node:stream';
import type { WriteStream } from 'node:tty';
import { stripVTControlCharacters, styleText } from 'node:util';
import { type Fix, formatDuration } from '@berthage/contracts';

type Colour = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan';

const STATUS_COLOURS: Record<string, Colour> = {
  active: 'green',
  ready: 'green',
  completed: 'green',
  finished: 'green',
  failed: 'red',
  oom: 'red',
  oom_suspected: 'red',
  crashed: 'red',
  lost: 'red',
  rolling_out: 'yellow',
  held: 'yellow',
  retrying: 'yellow',
  unknown_outcome: 'yellow',
  draining: 'yellow',
  host_pressure: 'yellow',
};

export function paint(colour: Colour, text: string, stream: Writable & Partial<WriteStream> = process.stdout): string {
  return stream.isTTY && stream.hasColors?.() ? styleText(colour, text) : text;
}

export function status(value: string): string {
  const colour = STATUS_COLOURS[value];
  return colour ? paint(colour, value) : value;
}

/** Text that came from a user or a worker must not be able to move the cursor or pass for our own lines. */
export function plain(text: string, { keepLines = false } = {}): string {
  const escape = (char: string): string =>
    char === '\t' || (keepLines && char === '\n') ? char : `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, escape);
}

export function table(header: readonly string[], rows: readonly (readonly string[])[]): string {
  const widthOf = (cell = ''): number => stripVTControlCharacters(cell).length;
  const all = [header.map((title) => paint('dim', title)), ...rows].filter((row) => row.length > 0);
  const widths = (all[0] ?? []).map((_, column) =>
    all.reduce((widest, row) => Math.max(widest, widthOf(row[column])), 0),
  );
  return all
    .map((row) =>
      row
        .map((cell, column) => cell + ' '.repeat((widths[column] ?? 0) - widthOf(cell)))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}

/** "Label: value" lines. A field with no value is left out. */
export function fields(entries: Record<string, string | null | undefined | false>): string {
  return Object.entries(entries)
    .flatMap(([label, value]) => (value ? `${label}: ${value}` : []))
    .join('\n');
}

export function indent(text: string): string {
  return text.replace(/^(?=.)/gm, '  ');
}

export function sections(...parts: (string | false | null | undefined)[]): string {
  return parts.filter(Boolean).join('\n\n');
}

export function fixLines(fixes: readonly Fix[]): string {
  const width = Math.max(0, ...fixes.map(({ command }) => command.length));
  return fixes
    .map(({ command, description }) => `  ${plain(command).padEnd(width)}    ${plain(description)}`)
    .join('\n');
}

export function ago(timestamp: string): string {
  const ms = Math.max(0, Date.now() - Date.parse(timestamp));
  return ms < 1000 ? 'just now' : `${formatDuration(Math.round(ms / 1000) * 1000)} ago`;
}
