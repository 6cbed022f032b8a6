import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';

/** Reads UTF-8, or the UTF-16 that Windows tools write, without the byte-order mark. Undefined if it is neither. */
export function decodeTextFile(bytes: Uint8Array): string | undefined {
  try {
    return new TextDecoder(getBOMEncoding(bytes) ?? 'utf-8', { fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}
