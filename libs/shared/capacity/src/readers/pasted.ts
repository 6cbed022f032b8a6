import { isUtf8 } from 'node:buffer';
import { InputError } from '@berthage/contracts';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';

export const MIB = 1024 * 1024;

export interface PeakOptions {
  /** The unit of a number that has none, in MiB. */
  unitMib?: number;
  /** The column to read: a heading, or a number from 1. */
  column?: string;
  decimal?: 'point' | 'comma';
  container?: string;
}

export interface PeakFile {
  source: 'table' | 'kubectl_top' | 'prometheus';
  /** The heading of the column that was read. */
  column?: string;
  peaksMib: number[];
  warnings: string[];
}

/** A byte-order mark decides the encoding. Without one, what is not UTF-8 is taken for what Excel writes on Windows. */
export function textOf(bytes: Uint8Array): string {
  const text = legacyHookDecode(bytes, isUtf8(bytes) ? 'utf-8' : 'windows-1252');
  refuseBinary(text);
  return text;
}

export function refuseBinary(text: string): void {
  if (text.startsWith('PK\x03\x04') || text.startsWith('\xd0\xcf\x11\xe0'))
    throw new InputError('It is a workbook or an archive. Save the sheet as CSV.');
  if (text.includes('\0')) throw new InputError('It is not text, or it is UTF-16 with no byte-order mark.');
}

/**
 * Splits a text into lines, and drops the colours and non-breaking spaces that a terminal, a chat or a web page adds.
 */
export function linesOf(text: string): string[] {
  return (
    text
      // eslint-disable-next-line no-control-regex
      .replace(/\x1b\[[\d;]*m/g, '')
      .replaceAll('\u00a0', ' ')
      .split(/\r\n?|\n/)
  );
}

/** Where JSON begins, below any prompt, date or code fence. -1 if it does not. */
export function startOfJson(text: string): number {
  return text.search(/^[ \t]*(\{\s*"|\[\s*\{)/m);
}

export function jsonIn(text: string): unknown {
  const start = startOfJson(text);
  const closing = /^\s*\[/.test(text.slice(start, start + 200)) ? ']' : '}';
  // A prompt below the JSON may hold a bracket, but it does not end in one.
  let end = text.lastIndexOf(closing);
  while (end > start && !/^[ \t]*([\r\n%]|$)/.test(text.slice(end + 1, end + 200)))
    end = text.lastIndexOf(closing, end - 1);
  try {
    return JSON.parse(text.slice(start, end > start ? end + 1 : undefined));
  } catch (error) {
    throw new InputError(`It is not valid JSON, or it is cut short: ${(error as Error).message}`);
  }
}

/** Quotes a piece of the file for a message, and keeps it short. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 60 ? `${text.slice(0, 60)}…` : text);
}

export function someOf(names: readonly string[], most = 10): string {
  return names.slice(0, most).join(', ') + (names.length > most ? `, and ${names.length - most} more` : '');
}

export function fieldOf(value: unknown, ...path: string[]): unknown {
  return path.reduce((inside, key) => (inside as Record<string, unknown> | null | undefined)?.[key], value);
}

export function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}
