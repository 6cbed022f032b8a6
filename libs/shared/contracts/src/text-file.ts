export const MANIFEST_FILE = 'berthage.yaml';

/** Reads UTF-8, or the UTF-16 that Windows tools write, without the byte-order mark. Undefined if it is neither. */
export function decodeTextFile(bytes: Uint8Array): string | undefined {
  const mark = ((bytes[0] ?? 0) << 8) | (bytes[1] ?? 0);
  const encoding = mark === 0xfffe ? 'utf-16le' : mark === 0xfeff ? 'utf-16be' : 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}
