export const OUTPUT_DROPPED = '[some output was dropped here]';

/** Marks where a line was cut. The mask for secrets looks for it, since a secret may have been cut in two. */
export const CUT = '…';

/**
 * A carriage return ends a line too, as progress bars use it. An update is left out if the next one has the same words,
 * so that "10%\r20%\rError\n" becomes "20%" and "Error".
 */
export function splitLines(text: string): string[] {
  if (text === '') return [];
  return text
    .replace(/\n$/, '')
    .split('\n')
    .flatMap((line) => {
      const updates = line.split('\r').filter((update) => update !== '');
      if (updates.length <= 1) return updates[0] ?? '';
      const words = updates.map((update) => update.replace(/\P{L}+/gu, ''));
      return updates.filter((_, at) => words[at] !== words[at + 1]);
    });
}

/** In UTF-8, every byte of a character but the first begins with the bits 10. */
export function startsCharacter(byte: number): boolean {
  return (byte & 0xc0) !== 0x80;
}

export function fromCharacterStart(bytes: Buffer): Buffer {
  return bytes.subarray(Math.max(0, bytes.subarray(0, 4).findIndex(startsCharacter)));
}
