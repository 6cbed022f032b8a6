import { TAG } from '../execution/tagged-json.js';

/** Reads a model's answer as the 0.1.0 adapter recorded it, with tags of its own for dates, URLs and bytes. */
export function readLegacyAnswer(recorded: unknown): unknown {
  if (Array.isArray(recorded)) return recorded.map(readLegacyAnswer);
  if (typeof recorded !== 'object' || recorded === null || ArrayBuffer.isView(recorded)) return recorded;
  const { [TAG]: tag, value } = recorded as Record<string, unknown>;
  if (tag === 'date') return new Date(value as number);
  if (tag === 'url') return new URL(value as string);
  if (tag === 'bytes') return new Uint8Array(Buffer.from(value as string, 'base64'));
  return Object.fromEntries(Object.entries(recorded).map(([key, member]) => [key, readLegacyAnswer(member)]));
}
